"""The watcher: samples a cluster, and computes each group's lag, rates, age and verdict."""
