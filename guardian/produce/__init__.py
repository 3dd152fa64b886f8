"""Producers and web middleware that admit, delay or refuse each record according to the watcher's budgets."""
