"""Real servers for tests and benchmarks. Each `start()` is a context manager that leaves nothing behind."""
