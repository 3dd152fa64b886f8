"""A deterministic model of Kafka, consumers and callers, around the product's own controller and gates."""
