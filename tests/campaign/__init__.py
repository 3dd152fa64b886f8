"""A seeded fault campaign: consumers, brokers, downstreams and topics fail, and the guarantees are checked."""
