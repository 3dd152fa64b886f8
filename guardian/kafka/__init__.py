"""Kafka clients, settings and authentication, shared by the consumer, the watcher and the producers."""
