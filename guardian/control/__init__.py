"""Readings and demand become budgets and their shares."""
