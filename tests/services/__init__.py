"""Real servers for tests and benchmarks. Each module's `start()` is a context manager that leaves nothing behind."""
