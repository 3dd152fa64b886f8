"""Names of groups and topics that may be patterns, as in a shell."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def matches(name: str, pattern: str) -> bool:
    """A group's name may hold a pattern's characters, so a name always matches itself."""
    return name == pattern or fnmatchcase(name, pattern)


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)
