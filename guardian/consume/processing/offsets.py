"""Which offset of a partition may be committed, while records finish in any order.

Invariant: every offset below `position` is finished, holds no record, or is in `unfinished`. So the lowest
unfinished offset is safe to commit, and memory grows only with what is unfinished.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Container, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

from guardian.wire.commit_metadata import LogIdentity


class Checkpoint(NamedTuple):
    offset: int
    finished: list[range]  # Beyond `offset`, ascending.
    # Of the record before `offset`. With it, Kafka can tell that the log was truncated.
    leader_epoch: int = -1
    log: LogIdentity | None = None


class OffsetTracker:
    def __init__(
        self,
        committed: int = -1,
        finished: Iterable[range] = (),
        leader_epoch: int = -1,
        log: LogIdentity | None = None,
    ) -> None:
        """Start from the fields of a checkpoint, or from -1 if there is none."""
        self.position = committed  # The next offset to read.
        self.unfinished: dict[int, float] = {}  # Ascending offsets, and when each was read.
        # Unfinished, though later records of their keys go on. If one is delivered again, those must follow it.
        self.overtaken: set[int] = set()
        self.log = log
        self._finished_earlier = deque(finished)  # By an earlier owner of the partition.
        self._earlier_epoch = log.leader_epoch if log else -1  # The highest among those.
        self._epochs = deque([(-1, leader_epoch)])  # Each leader epoch, after the offset at which it begins.

    @property
    def leader_epoch(self) -> int:
        """Of the last record read."""
        return self._epochs[-1][1]

    def begin_epoch(self, offset: int, epoch: int) -> None:
        """Note that the records from `offset` on have this leader epoch. Call it before they are added."""
        if epoch != self.leader_epoch:
            self._epochs.append((offset, epoch))
        if 0 <= self._earlier_epoch < epoch:
            # What an earlier owner finished from here on was truncated, and other records have its offsets.
            runs = (range(run.start, min(run.stop, offset)) for run in self._finished_earlier)
            self._finished_earlier, self._earlier_epoch = deque(filter(None, runs)), epoch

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

    def checkpoint(self, finishing: Container[int] = ()) -> Checkpoint | None:
        """What to commit, if the offsets in `finishing` are finished by that commit."""
        if self.position < 0:
            return None
        gaps = (
            [each for each in self.unfinished if each not in finishing]
            if finishing
            else list(self.unfinished)
        )
        runs = [range(gap + 1, stop) for gap, stop in zip(gaps, [*gaps[1:], self.position], strict=False)]
        runs += [range(max(run.start, self.position), run.stop) for run in self._finished_earlier]
        if self.overtaken:
            first = min(self.overtaken)
            runs = [run for run in runs if run.start < first]
        offset = gaps[0] if gaps else self.position
        while len(self._epochs) > 1 and self._epochs[1][0] < next(iter(self.unfinished), offset):
            self._epochs.popleft()
        epoch = next(epoch for begins, epoch in reversed(self._epochs) if begins < offset)
        highest_epoch = self._earlier_epoch if self._finished_earlier else self.leader_epoch
        log = self.log and self.log._replace(leader_epoch=highest_epoch)
        return Checkpoint(offset, [run for run in runs if run], epoch, log)

    def _was_finished(self, offset: int) -> bool:
        runs = self._finished_earlier
        while runs and runs[0].stop <= offset:
            runs.popleft()
        return bool(runs) and offset in runs[0]
