"""Runs an app's handlers on the records that it is given. It knows partitions, but no Kafka client.

All of its state belongs to one event loop.
"""

import asyncio
import contextvars
import math
import time
from collections.abc import Collection, Sequence

from guardian.consume.gauges import Gauges
from guardian.consume.handler import Handler, route
from guardian.consume.lane import Lane
from guardian.consume.ledger import Ledger
from guardian.consume.outputs import Outlet
from guardian.consume.pause import HASTE, PATIENCE, Reason
from guardian.consume.scheduler import Claim
from guardian.wire.signals import PRIORITIES

Place = tuple[str, int]  # a topic and a partition

_TICK = 0.05
_LONGEST_DENIAL = 0.25  # after this long without a start, a handler goes first whatever its priority


class Engine:
    def __init__(self, handlers: Sequence[Handler], outlet: Outlet, *, strict: bool = False) -> None:
        """If `strict`, every failure spends an attempt."""
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()  # what workers inherit, rather than a handler's
        self.handlers = handlers
        self.gauges = Gauges()
        self.lanes = [Lane(h, self.gauges.of(h.pools), outlet, self._wake, strict=strict) for h in handlers]
        self.claims: dict[Place, tuple[Lane, Claim]] = {}
        self.progress = asyncio.Event()  # set whenever there may be room for more records
        self._woken = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._ticker = asyncio.create_task(self._tick())

    def assign(self, place: Place, ledger: Ledger) -> None:
        handler = route(self.handlers, place[0])
        for lane in self.lanes:
            if lane.handler is handler:
                self.claims[place] = lane, lane.scheduler.open(*place, ledger)

    def revoke(self, places: Collection[Place]) -> list[Claim]:
        """From now on, no record of these partitions starts."""
        leaving = [self.claims.pop(place) for place in list(places) if place in self.claims]
        for lane in self.lanes:
            lane.scheduler.close([claim for owner, claim in leaving if owner is lane])
        return [claim for _, claim in leaving]

    def halt(self) -> None:
        """Start no further record, but keep the partitions until they are revoked."""
        for lane in self.lanes:
            lane.scheduler.close(lane.scheduler.claims)

    async def drain(self, claims: Sequence[Claim], deadline: float) -> int:
        """Wait for the revoked claims' running records, then interrupt them. Returns how many were left."""
        while (left := sum(claim.records for claim in claims)) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        for lane in self.lanes:
            lane.abandon()
        return left

    def plan(self, now: float) -> tuple[int, dict[Claim, Reason]]:
        """How many records to read now, and which partitions are to be paused."""
        # The handlers share the client's queue, so one that stops reading stops them all.
        alone = sum(bool(lane.scheduler.claims) for lane in self.lanes) == 1
        rooms = []
        paused: dict[Claim, Reason] = {}
        for lane in self.lanes:
            rooms.append(lane.policy.decide(now, lane.pressure(now, PATIENCE if alone else HASTE)))
            paused |= lane.policy.paused()
        return min((room for room in rooms if room is not None), default=1), paused

    async def close(self) -> None:
        self.revoke(self.claims)
        tasks = [self._ticker, *(task for lane in self.lanes for task in lane.close())]
        self._ticker.cancel()
        await asyncio.wait(tasks, timeout=0.5)  # a handler may ignore its cancellation

    def check(self) -> None:
        """Raise what ended a worker, if anything did. Its records would otherwise be held for ever."""
        for lane in self.lanes:
            if lane.crash:
                raise lane.crash

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._begin_turn, context=self._context)

    def _begin_turn(self) -> None:
        self._woken = False
        now = time.monotonic()
        for gauge in self.gauges.all:
            gauge.read(now)
        lanes = sorted(self.lanes, key=lambda lane: _rank(lane, now))
        again = min(lane.dispatch(now) for lane in lanes)
        if any(gauge.just_reserved for gauge in self.gauges.all):
            self._wake()  # reads the pools right after the new handlers' first steps
        elif again < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_due = self._loop.call_later(max(again - now, 0.001), self._ring), again
        self.progress.set()

    def _ring(self) -> None:
        self._timer_due = math.inf
        self._wake()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            for lane in self.lanes:
                lane.enforce_timeout(time.monotonic())
            self._wake()


def _rank(lane: Lane, now: float) -> tuple[int, float]:
    overdue = now - lane.denied_since >= _LONGEST_DENIAL
    return -1 if overdue else PRIORITIES.index(lane.handler.priority), lane.denied_since
