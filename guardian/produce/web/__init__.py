"""Middleware that refuses a request before its endpoint does any work."""
