"""Samples of a cluster become readings of lag, rates and age, and then verdicts."""
