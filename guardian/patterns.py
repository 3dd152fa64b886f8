"""Matches group and topic names against shell patterns."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_pattern(name: str) -> bool:
    return any(char in name for char in "*?[")


def matches(name: str, pattern: str) -> bool:
    """A name always matches itself, because a group's name may contain `*`, `?` or `[`."""
    return name == pattern or fnmatchcase(name, pattern)


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)
