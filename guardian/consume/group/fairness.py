"""Makes backlogged partitions take turns.

When one fetch cannot serve all of a broker's partitions, librdkafka asks for the same ones first every time, and
the rest starve. So those that have been read rest, paused, while any other with a backlog has not.
"""

import math
from collections.abc import Callable, Iterable

from guardian.consume.processing.scheduler import PartitionId, PartitionState

# A turn lasts for both. It is longer than a fetch, so that a rest throws little of the prefetch away.
_SECONDS = 1.0
_BYTES = 4 * 2**20


class FetchFairness:
    def __init__(self, end_of: Callable[[PartitionState], int]) -> None:
        """`end_of` tells a partition's end offset, as of the last fetch."""
        self.resting: set[PartitionId] = set()
        self._end_of = end_of
        self._positions: dict[PartitionState, int] = {}
        self._began = -math.inf
        self._bytes = 0

    def note(self, size: int, unpaused: Iterable[PartitionState], now: float) -> None:
        """A read brought about `size` bytes. If it brought nothing, there is nobody to wait for."""
        self._bytes += size
        if not size:
            self.resting.clear()
        elif now - self._began < _SECONDS:
            return
        elif self._bytes >= _BYTES:
            claims = set(unpaused)
            served = {claim for claim in claims if claim.place in self.resting or self._moved(claim)}
            self.resting = {c.place for c in served} if any(map(self._behind, claims - served)) else set()
            self._positions = {claim: claim.position for claim in claims}
            self._began, self._bytes = now, 0
        elif self.resting and not any(
            self._moved(claim) and self._behind(claim)
            for claim in unpaused
            if claim.place not in self.resting
        ):
            self.resting.clear()  # only a trickle is left, which would take long to fill the turn

    def _moved(self, claim: PartitionState) -> bool:
        return claim.position != self._positions.get(claim, claim.position)

    def _behind(self, claim: PartitionState) -> bool:
        return self._end_of(claim) > claim.position
