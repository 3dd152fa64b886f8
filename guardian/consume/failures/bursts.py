"""Tells records that began to fail together, as in an outage, from bad records that are spread among good ones."""

from collections.abc import Hashable

_MAX_KEYS = 64


class BurstDetector:
    """Sums the new failures, less a half for each key that succeeds between them.

    It counts keys and not records, since the few keys that need no downstream run through all their records at once.
    """

    def __init__(self) -> None:
        self._succeeded: set[Hashable] = set()  # Since the last new failure.
        self._sum = 0.0
        self.size = 0.0  # About how many of the failing records began together.

    def succeeded(self, key: Hashable) -> None:
        if len(self._succeeded) < _MAX_KEYS:
            self._succeeded.add(key)

    def began_to_fail(self, key: Hashable) -> bool:
        """Return whether the burst grew. It does not for a key that has worked since the last failure."""
        self._sum = max(0, self._sum - len(self._succeeded) / 2) + (key not in self._succeeded)
        self._succeeded.clear()
        if grew := self._sum > self.size:
            self.size = self._sum
        return grew

    def stopped_failing(self) -> None:
        self.size = max(0, self.size - 1)
        self._sum = min(self._sum, self.size)
