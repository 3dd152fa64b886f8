"""The contestants' programs, and the handlers that they share. Each runs in an environment of its own."""
