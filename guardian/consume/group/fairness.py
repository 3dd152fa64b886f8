"""Makes sure that every partition with a backlog gets read.

When one fetch cannot serve all of a broker's partitions, librdkafka asks for the same ones first every time, and
the rest starve. So partitions that have been read are paused, while any other with a backlog has not.
"""

import math
from collections.abc import Callable, Iterable

from guardian.consume.processing.scheduler import PartitionState
from guardian.kafka.topics import PartitionId

# A round lasts until both are reached. It is longer than a fetch, so that a pause discards little prefetch.
_ROUND_SECONDS = 1.0
_ROUND_BYTES = 4 * 2**20


class FetchFairness:
    def __init__(self, log_end: Callable[[PartitionState], int]) -> None:
        """`log_end` gives a partition's end offset, as of the last fetch."""
        self.paused: set[PartitionId] = set()
        self._log_end = log_end
        self._positions: dict[PartitionState, int] = {}  # At the round's start.
        self._round_began = -math.inf
        self._bytes = 0

    def update(self, size: int, readable: Iterable[PartitionState], now: float) -> None:
        """A read brought about `size` bytes. `readable` are the partitions that back-pressure has not paused."""
        self._bytes += size
        if not size:
            self.paused.clear()
        elif now - self._round_began < _ROUND_SECONDS:
            return
        elif self._bytes >= _ROUND_BYTES:
            partitions = set(readable)
            served = {p for p in partitions if p.tp in self.paused or self._was_read(p)}
            others_wait = any(map(self._has_backlog, partitions - served))
            self.paused = {p.tp for p in served} if others_wait else set()
            self._positions = {p: p.offsets.position for p in partitions}
            self._round_began, self._bytes = now, 0
        elif self.paused and not any(
            self._was_read(p) and self._has_backlog(p) for p in readable if p.tp not in self.paused
        ):
            self.paused.clear()  # The others have caught up, and would take long to fill the round.

    def _was_read(self, partition: PartitionState) -> bool:
        return partition.offsets.position != self._positions.get(partition, partition.offsets.position)

    def _has_backlog(self, partition: PartitionState) -> bool:
        return self._log_end(partition) > partition.offsets.position
