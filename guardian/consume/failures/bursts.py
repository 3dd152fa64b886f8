"""Tells records that began to fail together, as in an outage, from bad records that are spread among good ones."""

from collections.abc import Hashable

_MAX_KEYS = 10_000


class BurstDetector:
    """A burst starts with a failure, and ends when twice as many keys have worked as have only failed.

    It counts keys and not records, since a few keys that need no downstream can succeed any number of times.
    """

    def __init__(self) -> None:
        self._worked: set[Hashable] = set()  # In this burst.
        self._balance = 0.0  # The keys that have only failed, less half of those that have worked.
        self.size = 0.0  # About how many of the failing records began together.

    def succeeded(self, key: Hashable) -> None:
        if self._balance > 0 and key not in self._worked:
            self._worked.add(key)
            self._set_balance(self._balance - 0.5)

    def began_to_fail(self, key: Hashable) -> bool:
        """Return whether `size` grew."""
        self._balance += key not in self._worked
        if grew := self._balance > self.size:
            self.size = self._balance
        return grew

    def stopped_failing(self) -> None:
        self.size = max(0, self.size - 1)
        self._set_balance(min(self._balance, self.size))

    def _set_balance(self, balance: float) -> None:
        self._balance = balance
        if balance <= 0 or len(self._worked) >= _MAX_KEYS:
            self._worked.clear()
