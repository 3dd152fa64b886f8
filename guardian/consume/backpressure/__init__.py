"""Decides how many calls may start, how many records may be read, and which partitions pause."""
