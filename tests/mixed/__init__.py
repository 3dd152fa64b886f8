"""The watcher among JVM clients of every kind, while brokers are restarted, killed and frozen."""
