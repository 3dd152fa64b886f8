"""Which offset of a partition may be committed, while records finish in any order.

Invariant: every offset below `position` is finished, holds no record, or is in `unfinished`. So the lowest
unfinished offset is safe to commit, and memory grows only with what is unfinished.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple


class Checkpoint(NamedTuple):
    offset: int
    finished: list[range]  # beyond `offset`, ascending


class OffsetTracker:
    def __init__(self, committed: int = -1, finished: Iterable[range] = ()) -> None:
        """Start from a commit, or from -1 if there is none."""
        self.position = committed  # the next offset to take
        self.unfinished: dict[int, float] = {}  # offset -> when it was taken; ascending
        self.remembered = deque(finished)  # by an earlier owner

    def take(self, offset: int, now: float) -> bool:
        """Note a record's arrival. False if it was taken before, or an earlier owner finished it."""
        if offset < self.position:
            return False
        self.position = offset + 1
        remembered = self.remembered
        while remembered and remembered[0].start <= offset:
            if offset < remembered[0].stop:
                return False
            remembered.popleft()
        self.unfinished[offset] = now
        return True

    def finish(self, offset: int) -> None:
        del self.unfinished[offset]

    def reach(self, end: int) -> None:
        """Nothing more is to be taken below `end`: it is finished, a transaction marker, aborted or compacted."""
        self.position = max(self.position, end)

    def checkpoint(self) -> Checkpoint | None:
        if self.position < 0:
            return None
        holes = list(self.unfinished)
        runs = [range(hole + 1, stop) for hole, stop in zip(holes, [*holes[1:], self.position], strict=False)]
        runs += [range(max(run.start, self.position), run.stop) for run in self.remembered]
        return Checkpoint(holes[0] if holes else self.position, [run for run in runs if run])
