"""Errors whose message is meant for the user. The command prints them as one line, with no traceback."""


class GuardianError(Exception):
    """Says what happened, to what, and what to do next."""


class ConfigError(GuardianError, ValueError):
    """A setting, argument or file cannot be used as it is."""
