"""Moves a stopped group's offsets: past a stale backlog, back to a time, or to given commits."""
