"""A consumer's status, metrics and health endpoints."""
