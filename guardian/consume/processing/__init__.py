"""Runs handlers on records, in key order. It knows partitions and offsets, but no Kafka client."""
