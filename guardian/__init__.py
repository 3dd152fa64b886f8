"""Guardian keeps Kafka events fresh."""
