"""Runs an app's handlers on the records that it is given. It knows partitions, but no Kafka client.

All of its state belongs to one event loop.
"""

import asyncio
import time
from collections.abc import Collection, Sequence

from guardian.consume.backpressure.pause import PAUSE_DELAY, SHORT_PAUSE_DELAY, Reason
from guardian.consume.handler import Handler, route
from guardian.consume.processing.dispatcher import Dispatcher
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import Writer
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionId, PartitionState


class Engine:
    def __init__(self, handlers: Sequence[Handler], outlet: Writer, *, strict: bool = False) -> None:
        """If `strict`, every failure spends an attempt."""
        self._dispatcher = dispatcher = Dispatcher.of_running_loop()
        self.handlers = handlers
        self.lanes = [
            HandlerRunner(h, dispatcher.gauges(h.pools), outlet, dispatcher.wake, strict=strict)
            for h in handlers
        ]
        self.claims: dict[PartitionId, tuple[HandlerRunner, PartitionState]] = {}
        dispatcher.add(self.lanes)

    async def progress(self) -> None:
        """Wait until there may be room for more records."""
        await self._dispatcher.next_turn()

    async def clear(self) -> None:
        """Give quick handlers a moment to finish what they have."""
        began = now = time.monotonic()
        while now - began < self._patience and any(lane.clearing(now) for lane in self.lanes):
            await self.progress()
            now = time.monotonic()

    def assign(self, place: PartitionId, ledger: OffsetTracker) -> None:
        handler = route(self.handlers, place[0])
        for lane in self.lanes:
            if lane.handler is handler:
                self.claims[place] = lane, lane.scheduler.open(*place, ledger)

    def revoke(self, places: Collection[PartitionId]) -> list[PartitionState]:
        """From now on, no record of these partitions starts."""
        leaving = [self.claims.pop(place) for place in list(places) if place in self.claims]
        for lane in self.lanes:
            lane.release([claim for owner, claim in leaving if owner is lane])
        return [claim for _, claim in leaving]

    def halt(self) -> None:
        """Start no further record, but keep the partitions until they are revoked."""
        for lane in self.lanes:
            lane.release(lane.scheduler.claims)

    async def drain(self, claims: Sequence[PartitionState], deadline: float) -> int:
        """Wait for the revoked claims' running records, then interrupt them. Returns how many were left."""
        while (left := sum(claim.records for claim in claims)) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        for lane in self.lanes:
            lane.abandon()
        return left

    def plan(self, now: float) -> tuple[int, dict[PartitionState, Reason]]:
        """How many records to read now, and which partitions are to be paused."""
        if any(lane.fed for lane in self.lanes):
            for lane in self.lanes:
                if not lane.fed:  # or the size that a quiet handler expects would keep every read small
                    lane.policy.record_size //= 2
                lane.fed = False
        rooms = []
        paused: dict[PartitionState, Reason] = {}
        for lane in self.lanes:
            rooms.append(lane.policy.decide(now, lane.pressure(now, self._patience)))
            paused |= lane.policy.paused()
        return min((room for room in rooms if room is not None), default=1), paused

    @property
    def _patience(self) -> float:
        """The handlers share the client's queue, so one that stops reading stops them all."""
        return (
            PAUSE_DELAY if sum(bool(lane.scheduler.claims) for lane in self.lanes) == 1 else SHORT_PAUSE_DELAY
        )

    async def close(self) -> None:
        self.revoke(self.claims)
        self._dispatcher.remove(self.lanes)
        if tasks := [task for lane in self.lanes for task in lane.close()]:
            await asyncio.wait(tasks, timeout=0.5)  # a handler may ignore its cancellation

    def check(self) -> None:
        """Raise what ended a worker, if anything did. Its records would otherwise be held for ever."""
        for lane in self.lanes:
            if lane.crew.crash:
                raise lane.crew.crash
