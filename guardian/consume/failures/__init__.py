"""What follows a failed call: retries, the circuit breaker, and dead letters."""
