"""One member's capacity, from the sum of its partitions. capacity.py explains *late* and *overload*."""

from collections import deque
from math import inf
from statistics import median_high

_SPANS = 3  # The capacity is the median of this many, so that one pause or seek is ignored.
_IN_TURN_COMMITS = 10


class MemberCapacity:
    """A stock consumer works through its partitions in turn, so their own rates mean nothing."""

    def __init__(self, span: float) -> None:
        self.committed_at = -inf
        self._span = span
        self._rates: deque[float] = deque(maxlen=_SPANS)
        self._busy_since: float | None = None  # The late commit that began the current span.
        self._records = 0
        self._commits_in_turn = 0

    @property
    def takes_turns(self) -> bool:
        return self._commits_in_turn > 0

    @property
    def rate(self) -> float | None:
        """None until two late commits in a row have shown it."""
        if self._rates:
            return median_high(self._rates)
        if self._busy_since is None or not self._records:
            return None
        return self._records / (self.committed_at - self._busy_since)

    def observe_commit(self, now: float, records: int, *, late: bool, in_turn: bool) -> None:
        self.committed_at = now
        self._commits_in_turn = _IN_TURN_COMMITS if in_turn else max(self._commits_in_turn - 1, 0)
        if late and self._busy_since is not None:
            self._records += records
            if now - self._busy_since < self._span:
                return
            self._rates.append(self._records / (now - self._busy_since))
        self._busy_since, self._records = now if late else None, 0

    def interrupt(self) -> None:
        """The time up to the next commit does not count: the member was away, or could not be seen."""
        self._busy_since, self._records = None, 0

    def end_overload(self) -> None:
        self._rates.clear()
        self.interrupt()
