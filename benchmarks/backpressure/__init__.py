"""Back-pressure on real Kafka and PostgreSQL: pools, memory, a stuck key and `concurrency="auto"`."""
