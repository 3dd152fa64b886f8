"""Budgets become a decision for each record: admit, wait or refuse."""
