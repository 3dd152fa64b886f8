"""Reference applications, written on Guardian's public API alone."""
