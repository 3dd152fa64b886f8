"""How many records one handler may read, and which of its partitions are paused.

To stop reading costs nothing, but it holds up the client's one queue and its rebalances. A pause throws away
what the client has prefetched. So reading stops first, and a pause follows only if that lasts.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from guardian.consume.processing.scheduler import PartitionState, Scheduler

Reason = Literal["records", "bytes", "blocked", "pool", "breaker"]

PAUSE_DELAY = 1.0  # How long reading may stop before a pause.
SHORT_PAUSE_DELAY = 0.05  # The same, where that keeps records from workers that are idle.
MAX_READ = 2000
_LOW_MARK = 0.5
_MAX_PARTITION_SHARE = 0.75  # Of the limits, for one partition's waiting records.
# Healthy records may lie just past failing ones. So while any fail, no partition is paused as blocked until waiting
# records fill the first share of the limits, and none stays paused below the second.
_READ_PAST_FAILURES = 0.7, 0.6


class HandlerLoad(NamedTuple):
    idle_workers: bool = False  # There are fewer ready records than free workers.
    pause_for: Reason | None = None  # Why no call has been starting.
    pause_delay: float = PAUSE_DELAY
    failing: bool = False  # Some record waits for a retry.
    breaker_open: bool = False


class PausePolicy:
    def __init__(self, scheduler: Scheduler, max_records: int, max_bytes: int) -> None:
        self._scheduler = scheduler
        self._max_records = max_records
        self._max_bytes = max_bytes
        self.record_size = max_bytes  # The size to expect. Until one is seen, records are read singly.
        self._reason: Reason | None = None  # Why all partitions are paused.
        self._stopped: tuple[float, Reason] | None = None  # Since when no record is read, and why.
        self._blocking_since = math.inf  # Since when waiting records have kept workers idle.
        self._blocked: dict[PartitionState, int] = {}  # With how many records waited when each was paused.
        self._breaker_open = False

    def paused(self) -> dict[PartitionState, Reason]:
        everything = dict.fromkeys(self._scheduler.partitions, self._reason) if self._reason else {}
        paused: dict[PartitionState, Reason] = everything | {p: "blocked" for p in self._blocked if p.active}
        return dict.fromkeys(paused, "breaker") if self._breaker_open else paused

    def decide(self, now: float, load: HandlerLoad) -> int | None:
        """How many records may be read now. None if all partitions are paused."""
        scheduler = self._scheduler
        self._breaker_open = load.breaker_open
        waiting = (
            sum(_shares(scheduler.partitions, self._max_records, self._max_bytes).values())
            if load.failing
            else 1
        )
        may_block, may_stay_blocked = (waiting >= share for share in _READ_PAST_FAILURES)
        self._blocked = {
            p: n
            for p, n in self._blocked.items()
            if may_stay_blocked and p.active and p.waiting > n * _LOW_MARK
        }
        # The marks apply to the room that blocked partitions leave.
        room = self._max_records - sum(partition.records for partition in self._blocked)
        byte_room = self._max_bytes - sum(partition.bytes for partition in self._blocked)
        spare, spare_bytes = self._max_records - scheduler.records, self._max_bytes - scheduler.bytes
        by_records = 1 - spare / room if spare > 0 else 1
        by_bytes = 1 - spare_bytes / byte_room if spare_bytes > 0 else 1
        used = max(by_records, by_bytes)
        slices = min(16, 2 * max(1, len(scheduler.partitions)))  # One read fills at most one of these.

        unblocked = (p for p in scheduler.partitions if p not in self._blocked)
        shares = _shares(unblocked, room, byte_room) if scheduler.records else {}
        largest = max(shares.values(), default=0.0)
        blocking = load.idle_workers and shares and ((may_block and largest >= 1 / slices) or self._stopped)
        self._blocking_since = min(self._blocking_since, now) if blocking else math.inf
        if now - self._blocking_since >= SHORT_PAUSE_DELAY:
            limit = min(largest, 1 / slices)
            self._blocked |= {p: p.waiting for p, share in shares.items() if share >= limit}

        if used >= 1 or largest >= _MAX_PARTITION_SHARE:
            self._stopped = self._stopped or (now, "bytes" if by_bytes > by_records else "records")
        elif used <= _LOW_MARK or (load.idle_workers and not self._reason):
            self._stopped = None
        if load.pause_for:
            self._reason = load.pause_for
        elif not self._stopped:
            self._reason = None
        elif self._reason or now - self._stopped[0] >= load.pause_delay:
            self._reason = self._stopped[1]

        if self._reason or len(self._blocked) == len(scheduler.partitions):
            return None
        if self._stopped or blocking:
            return 0
        fitting = min(spare_bytes, byte_room // slices) // max(1, self.record_size)
        return max(1, min(MAX_READ, spare, room // slices, fitting))


def _shares(partitions: Iterable[PartitionState], room: int, byte_room: int) -> dict[PartitionState, float]:
    """The part of the room that each partition's waiting records take."""
    return {
        p: p.waiting * max(1 / max(1, room), p.bytes / p.records / max(1, byte_room))
        for p in partitions
        if p.waiting
    }
