"""Computes budgets from samples and demand, and divides them among producers."""
