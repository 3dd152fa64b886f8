"""How many records one handler may take, and which of its partitions are paused.

Not taking records is free, but it holds up the client's one queue and its rebalances. A pause throws the
prefetch away. So taking stops first, and a pause follows only if that lasts.
"""

import math
from typing import Literal, NamedTuple

from guardian.consume.processing.scheduler import PartitionState, Scheduler

Reason = Literal["records", "bytes", "blocked", "pool", "breaker"]

PAUSE_DELAY = 1.0  # how long taking may stop before a pause, while that harms nobody
SHORT_PAUSE_DELAY = 0.05  # the same, while other partitions have idle workers
MAX_READ = 2000
_LOW_MARK = 0.5
_MAX_PARTITION_SHARE = (
    0.75  # no partition's waiting records take more of the room, however busy the workers are
)


class Pressure(NamedTuple):
    starving: bool = False  # there are workers with nothing ready for them
    held: Reason | None = None  # why no handler has been starting
    patience: float = PAUSE_DELAY
    quick: bool = False  # each read is finished at once, so few large ones cost least


class PausePolicy:
    def __init__(self, scheduler: Scheduler, max_records: int, max_bytes: int) -> None:
        self._scheduler = scheduler
        self._max_records = max_records
        self._max_bytes = max_bytes
        self.record_size = max_bytes  # the size to expect; until one is seen, records are read singly
        self._reason: Reason | None = None  # why all partitions are paused
        self._stopped: tuple[float, Reason] | None = None  # since when no record is taken, and why
        self._suspected = math.inf
        self._blocked: dict[PartitionState, int] = {}  # -> how many of its records waited when it was paused

    def paused(self) -> dict[PartitionState, Reason]:
        everything = dict.fromkeys(self._scheduler.claims, self._reason) if self._reason else {}
        return everything | {claim: "blocked" for claim in self._blocked if claim.open}

    def decide(self, now: float, pressure: Pressure) -> int | None:
        """How many records may be read now. None if no partition could deliver one."""
        scheduler = self._scheduler
        self._blocked = {c: was for c, was in self._blocked.items() if c.open and c.waiting > was * _LOW_MARK}
        # What blocked partitions hold is set aside, and the marks apply to the room that is left.
        room = self._max_records - sum(claim.records for claim in self._blocked)
        byte_room = self._max_bytes - sum(claim.bytes for claim in self._blocked)
        spare, spare_bytes = self._max_records - scheduler.records, self._max_bytes - scheduler.bytes
        by_records = 1 - spare / room if spare > 0 else 1
        by_bytes = 1 - spare_bytes / byte_room if spare_bytes > 0 else 1
        used = max(by_records, by_bytes)
        slices = min(16, 2 * max(1, len(scheduler.claims)))

        shares = {
            claim: claim.waiting * max(1 / max(1, room), claim.bytes / claim.records / max(1, byte_room))
            for claim in (scheduler.claims if scheduler.records else ())
            if claim.waiting and claim not in self._blocked
        }
        largest = max(shares.values(), default=0.0)
        suspect = pressure.starving and shares and (largest >= 1 / slices or self._stopped)
        self._suspected = min(self._suspected, now) if suspect else math.inf
        if now - self._suspected >= SHORT_PAUSE_DELAY:
            limit = min(largest, 1 / slices)
            self._blocked |= {claim: claim.waiting for claim, share in shares.items() if share >= limit}

        if used >= 1 or largest >= _MAX_PARTITION_SHARE:
            self._stopped = self._stopped or (now, "bytes" if by_bytes > by_records else "records")
        elif used <= _LOW_MARK or (pressure.starving and not self._reason):
            self._stopped = None
        if pressure.held:
            self._reason = pressure.held
        elif not self._stopped:
            self._reason = None
        elif self._reason or now - self._stopped[0] >= pressure.patience:
            self._reason = self._stopped[1]

        if self._reason or len(self._blocked) == len(scheduler.claims):
            return None
        if self._stopped or suspect:
            return 0
        fitting = min(spare_bytes, byte_room // slices) // max(1, self.record_size)
        flowing = pressure.quick and not shares and not self._blocked
        portion = room // (min(slices, 4) if flowing else slices)
        return max(1, min(MAX_READ, spare, portion, fitting))
