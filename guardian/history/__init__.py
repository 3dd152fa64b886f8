"""The watcher's history and events, in SQLite. Start at `history.History`."""
