"""Keeps an outage on a topic with few keys from turning one record after another into a dead letter."""

import math
from collections.abc import Hashable

_MAX_KEYS = 16


class SuspectKeys:
    """The keys whose last record was given up for an unknown error, each with the keys that have worked since.

    If such a key's next record fails too, the successes may be those of a key or two that need no downstream.
    A key is forgotten when it works again, or when `enough` others have.
    """

    def __init__(self, enough: int) -> None:
        self._enough = enough
        self._worked: dict[Hashable, set[Hashable]] = {}

    def __bool__(self) -> bool:
        return bool(self._worked)

    def add(self, key: Hashable) -> None:
        if len(self._worked) < _MAX_KEYS or key in self._worked:
            self._worked[key] = set()

    def succeeded(self, key: Hashable) -> None:
        for suspect, others in list(self._worked.items()):
            others.add(key)
            if suspect == key or len(others) >= self._enough:
                del self._worked[suspect]

    def keys_worked(self, key: Hashable) -> float:
        """How many other keys have worked since this one's dead letter. Infinite if it is not a suspect."""
        return len(self._worked[key]) if key in self._worked else math.inf
