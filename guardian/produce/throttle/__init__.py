"""The producer's half of the throttle: receives budgets, admits records, and reports demand."""
