"""Turns samples into rates, forecasts and verdicts. It does no I/O."""
