"""One member's capacity, from the sum of its partitions. capacity.py explains *late* and *overload*."""

from collections import deque
from collections.abc import Mapping
from math import inf, sqrt
from statistics import median_high

SHORTEST_SPAN = 2.5  # A rate over fewer seconds depends too much on when the commits were sampled.
_SPANS = 3  # The capacity is the median of this many, so that one pause or seek is ignored.
_IN_TURN_COMMITS = 10
_SURGE = 1.5  # A partition that was behind and now advances this many times further has had its turn.


class MemberCapacity:
    """A stock consumer works through its partitions in turn, so their own rates mean nothing."""

    def __init__(self, span: float, *, takes_turns: bool) -> None:
        self.committed_at = -inf
        self._span = span
        self._rates: deque[float] = deque(maxlen=_SPANS)
        self._busy_since: float | None = None  # The late commit that began the current span.
        self._records = 0
        self._commits_in_turn = _IN_TURN_COMMITS if takes_turns else 0
        self._last_commit: tuple[int, Mapping[int, int]] = 0, {}

    @property
    def takes_turns(self) -> bool:
        return self._commits_in_turn > 0

    @property
    def measured(self) -> bool:
        return bool(self._rates) or self.committed_at - (self._busy_since or inf) >= SHORTEST_SPAN

    @property
    def rate(self) -> float | None:
        """None until two late commits in a row have shown it."""
        if self._rates:
            return median_high(self._rates)
        if self._busy_since is None or not self._records:
            return None
        return self._records / (self.committed_at - self._busy_since)

    def observe_commit(self, now: float, records: int, late: Mapping[int, int], *, left_out: bool) -> None:
        """`late` has the part of `records` that each partition advanced whose commit was late."""
        in_turn = bool(late) and (left_out or self._surged(records, late))
        self.committed_at, self._last_commit = now, (records, late)
        self._commits_in_turn = _IN_TURN_COMMITS if in_turn else max(self._commits_in_turn - 1, 0)
        if late and self._busy_since is not None:
            self._records += records
            if now - self._busy_since < self._span:
                return
            self._rates.append(self._records / (now - self._busy_since))
        self._busy_since, self._records = now if late else None, 0

    def _surged(self, records: int, late: Mapping[int, int]) -> bool:
        """Whether a partition advanced much further than last time, also as a share, and beyond chance."""
        total, before = self._last_commit
        return any(
            count - 3 * sqrt(count) > _SURGE * before[number] * max(records / total, 1)
            for number, count in late.items()
            if number in before
        )

    def interrupt(self) -> None:
        """The time up to the next commit does not count: the member was away, or could not be seen."""
        self._busy_since, self._records = None, 0

    def end_overload(self) -> None:
        self._rates.clear()
        self.interrupt()
