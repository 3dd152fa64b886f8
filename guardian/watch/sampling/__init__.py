"""Asks Kafka for groups, offsets and timestamps."""
