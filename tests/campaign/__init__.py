"""A seeded fault campaign: consumers and brokers are stopped, killed and frozen, and the guarantees are checked."""
