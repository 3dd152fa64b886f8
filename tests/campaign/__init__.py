"""A seeded fault campaign: consumers and brokers are disturbed, and a checker judges what handlers saw."""
