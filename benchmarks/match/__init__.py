"""Benchmarks of the match system in consumers/match."""
