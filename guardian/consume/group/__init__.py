"""Talks to Kafka as a member of a consumer group: reads, pauses, commits, and writes outputs."""
