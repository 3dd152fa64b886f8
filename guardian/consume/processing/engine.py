"""Runs an app's handlers on the records that it is given. It knows partitions, but no Kafka client.

All of its state belongs to one event loop.
"""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence

from guardian.clock import Clock
from guardian.consume.backpressure.pause import PAUSE_DELAY, SHORT_PAUSE_DELAY, Reason
from guardian.consume.handler import Handler, route
from guardian.consume.processing.dispatcher import Dispatcher
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState
from guardian.kafka.topics import PartitionId


class Engine:
    def __init__(
        self,
        handlers: Sequence[Handler],
        writer: OutputWriter,
        clock: Clock = time.monotonic,
        *,
        strict: bool = False,
        group: str = "",
        exactly_once: bool = False,
    ) -> None:
        """If `strict`, a failure spends an attempt even if no other record succeeds. `group` is for traces."""
        self._dispatcher = dispatcher = Dispatcher.of_running_loop(clock)
        self.clock = clock
        self.handlers = handlers
        self.request_dispatch = dispatcher.request
        self.runners = [
            HandlerRunner(
                h,
                dispatcher.limiters(h.pools),
                writer,
                dispatcher.request,
                dispatcher.guard,
                clock,
                strict=strict,
                group=group,
                exactly_once=exactly_once,
            )
            for h in handlers
        ]
        self.assigned: dict[PartitionId, tuple[HandlerRunner, PartitionState]] = {}
        dispatcher.add(self.runners)

    @property
    def partitions(self) -> list[PartitionState]:
        return [partition for _, partition in self.assigned.values()]

    async def progress(self) -> None:
        """Wait until there may be room for more records."""
        await self._dispatcher.dispatched()

    def assign(self, tp: PartitionId, offsets: OffsetTracker) -> None:
        handler = route(self.handlers, tp[0])
        for runner in self.runners:
            if runner.handler is handler:
                self.assigned[tp] = runner, runner.scheduler.assign(tp, offsets)

    def share_rates(self, partitions: Mapping[str, int]) -> None:
        """Tell the handlers with a `group_rate` how many partitions each of the group's topics has."""
        for runner in self.runners:
            if runner.handler.group_rate:
                own = (topic for topic in partitions if route(self.handlers, topic) is runner.handler)
                runner.rate.group_partitions = sum(partitions[topic] for topic in own)

    def revoke(self, tps: Collection[PartitionId]) -> list[PartitionState]:
        """From now on, no record of these partitions starts."""
        leaving = [self.assigned.pop(tp) for tp in list(tps) if tp in self.assigned]
        for runner in self.runners:
            runner.revoke([partition for owner, partition in leaving if owner is runner])
        return [partition for _, partition in leaving]

    def halt(self) -> None:
        """Start no further record, but keep the partitions until they are revoked."""
        for runner in self.runners:
            runner.revoke(runner.scheduler.partitions)

    async def drain(self, partitions: Sequence[PartitionState], deadline: float) -> int:
        """Wait for these partitions' records until a `time.monotonic()`, and return how many are left.

        Calls that still run for a revoked partition are then cancelled.
        """
        while (left := sum(p.records - p.staged for p in partitions)) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        self.cancel_revoked()
        return left

    def cancel_revoked(self) -> None:
        for runner in self.runners:
            runner.cancel_revoked()

    def plan_read(self, now: float) -> tuple[int, dict[PartitionState, Reason]]:
        """How many records to read now, and which partitions are to be paused."""
        any_records = any(runner.got_records for runner in self.runners)
        # The handlers share the client's queue, so one that stops reading stops them all.
        shared = sum(bool(runner.scheduler.partitions) for runner in self.runners) > 1
        counts = []
        paused: dict[PartitionState, Reason] = {}
        for runner in self.runners:
            if any_records and not runner.got_records:
                runner.policy.record_size //= 2  # Otherwise an idle handler would keep every read small.
            runner.got_records = False
            load = runner.load(now, SHORT_PAUSE_DELAY if shared else PAUSE_DELAY)
            counts.append(runner.policy.decide(now, load))
            paused |= runner.policy.paused()
        return min((count for count in counts if count is not None), default=1), paused

    async def close(self) -> None:
        self.revoke(self.assigned)
        self._dispatcher.remove(self.runners)
        if tasks := [task for runner in self.runners for task in runner.close()]:
            await asyncio.wait(tasks, timeout=0.5)  # A handler may ignore its cancellation.

    def check(self) -> None:
        """Raise what ended a worker or a dispatch, if anything did. Records would otherwise never finish."""
        if self._dispatcher.crash:
            raise self._dispatcher.crash
        for runner in self.runners:
            if runner.workers.crash:
                raise runner.workers.crash
