"""Which offset of a partition may be committed, while records finish in any order.

Invariant: every offset below `position` is finished, holds no record, or is in `unfinished`. So the lowest
unfinished offset is safe to commit, and memory grows only with what is unfinished.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple


class Checkpoint(NamedTuple):
    offset: int
    finished: list[range]  # Beyond `offset`, ascending.


class OffsetTracker:
    def __init__(self, committed: int = -1, finished: Iterable[range] = ()) -> None:
        """Start from a commit and the ranges in its metadata, or from -1 if there is no commit."""
        self.position = committed  # The next offset to read.
        self.unfinished: dict[int, float] = {}  # Ascending offsets, and when each was read.
        self._finished_earlier = deque(finished)  # By an earlier owner of the partition.

    def add(self, offsets: Sequence[int], now: float) -> Sequence[int]:
        """Note that records were read, by ascending offset. Returns those that are still to be handled."""
        if new := offsets[bisect_left(offsets, self.position) :]:
            self.position = new[-1] + 1
        if self._finished_earlier:
            new = [offset for offset in new if not self._was_finished(offset)]
        self.unfinished.update(zip(new, repeat(now)))
        return new

    def finish(self, offset: int) -> None:
        del self.unfinished[offset]

    def advance(self, end: int) -> None:
        """No further record lies below `end`: the rest are transaction markers, aborted or compacted."""
        self.position = max(self.position, end)

    def checkpoint(self) -> Checkpoint | None:
        if self.position < 0:
            return None
        gaps = list(self.unfinished)
        runs = [range(gap + 1, stop) for gap, stop in zip(gaps, [*gaps[1:], self.position], strict=False)]
        runs += [range(max(run.start, self.position), run.stop) for run in self._finished_earlier]
        return Checkpoint(gaps[0] if gaps else self.position, [run for run in runs if run])

    def _was_finished(self, offset: int) -> bool:
        runs = self._finished_earlier
        while runs and runs[0].stop <= offset:
            runs.popleft()
        return bool(runs) and offset in runs[0]
