"""One handler at work: takes its records in, starts those that may start, and settles each call."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from typing import Any

from confluent_kafka import Message

from guardian.consume.backpressure.concurrency import AutoLimit
from guardian.consume.backpressure.pause import PAUSE_DELAY, PausePolicy, Pressure, Reason
from guardian.consume.backpressure.pools import PoolLimiter
from guardian.consume.failures.breaker import Breaker
from guardian.consume.failures.retries import FailureHandler
from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.arrivals import Arrivals
from guardian.consume.processing.call import TURN, Abandoned, Worker
from guardian.consume.processing.outputs import Writer
from guardian.consume.processing.scheduler import PartitionState, Scheduler
from guardian.consume.processing.sprints import Sprints
from guardian.consume.processing.workers import WorkerPool
from guardian.retry import NeverRetry

_POOL_RECHECK = 0.002  # others' connections come back unannounced
_IDLE_POOL_RECHECK = 0.02
_PROBES_BEFORE_PAUSE = 5  # about a second and a half
_RATE_SLACK = 0.005  # how late a timer may fire without costing calls


class HandlerRunner:
    def __init__(
        self,
        handler: Handler,
        gauges: list[PoolLimiter],
        outlet: Writer,
        wake: Callable[[], None],
        *,
        strict: bool,
    ) -> None:
        """`wake` asks for a call of `dispatch`."""
        self.handler = handler
        self.gauges = gauges
        self.scheduler = Scheduler()
        self.policy = PausePolicy(self.scheduler, handler.max_in_flight, handler.max_in_flight_bytes)
        self.breaker = Breaker(handler.attempts, handler.give_up_after, strict=strict)
        self.tally = HandlerStats()
        self.crew = WorkerPool(handler, outlet, self._work)
        self.fed = False  # by the last read
        self.limiting: PoolLimiter | None = None  # the pool that keeps ready records from starting
        self.denied_since = math.inf  # since when it has let none start
        self._auto = AutoLimit() if handler.concurrency == "auto" else None
        self.limit = self._auto.limit if self._auto else int(handler.concurrency)
        self._failures = FailureHandler(handler, self.scheduler, self.breaker, outlet, self.tally, wake)
        self._arrivals = Arrivals(self.scheduler, handler.order)
        self._sprints = Sprints(handler, self._arrivals, self.scheduler, self.tally)
        self._unhindered = not (gauges or handler.rate or self._auto)  # only concurrency limits its calls
        self._wake = wake
        self._turn = 0  # of the dispatcher. A call that outlasts one has let the loop run.
        self._turn_ends = math.inf  # until a worker goes on to a further record in this turn of the loop
        self._next_call = -math.inf
        self._held_by_pool = False

    def accept(
        self, claim: PartitionState, messages: list[Any], offset_of: Callable[[Any], Any] = Message.offset
    ) -> None:
        """Take messages in, by ascending offset from the claim's position."""
        largest = self._arrivals.add(claim, messages, offset_of, time.monotonic())
        if not self._sprints.quick:
            self._schedule_arrivals()
        self.policy.record_size = max(largest, self.policy.record_size // 4, 1)
        self.fed = True
        self._wake()

    def reach(self, claim: PartitionState, end: int) -> None:
        """No further record of the claim lies below `end`."""
        self._schedule_arrivals()
        claim.position = max(claim.position, end)
        claim.ledger.reach(end)

    def release(self, claims: Collection[PartitionState]) -> None:
        """Start no further record of these claims."""
        self._schedule_arrivals()
        self.scheduler.close(claims)

    def clearing(self, now: float) -> bool:
        """A quick handler finishes what it has before more is read. Behind a pile of jobs it could never sprint."""
        sprints = self._sprints
        if not sprints.quick:
            return False
        on_threads = self.crew.with_jobs() if sprints.patience else ()  # the loop's own outpace the reads
        return self._arrivals.count >= sprints.size or any(
            now - w.began < sprints.patience for w in on_threads
        )

    def dispatch(self, now: float) -> float:
        """Start what may start, and return when to look again."""
        self._failures.release_due(now)
        self._turn += 1
        self._turn_ends = math.inf
        self.limiting = None
        may_start = self.crew.running < self.limit and not self.breaker.open
        if calls := self._sprints.plan(now, may_start=may_start):
            self._sprints.begin(self.crew.employ(), calls)
        again = math.inf
        while self.scheduler.ready and self.crew.running < self.limit:
            if (again := self._earliest_start(now)) > now:
                break
            self._start(now)
            again = math.inf
        self.denied_since = min(self.denied_since, now) if self.limiting else math.inf
        if self._arrivals.count:
            again = min(again, now + min(TURN, self.handler.linger))
        elif self._sprints.quick and self._sprints.patience and self.crew.running:
            again = min(again, now + TURN)  # by when `clearing` may have ended
        return min(again, self.scheduler.next_due)

    def pressure(self, now: float, patience: float) -> Pressure:
        ready = self.scheduler.ready
        self._held_by_pool = now - self.denied_since >= PAUSE_DELAY or (
            self._held_by_pool and bool(ready) and not all(gauge.relaxed for gauge in self.gauges)
        )
        held: Reason | None = "pool" if self._held_by_pool else None
        # With no untried record left to probe with, only a new one can show that the downstream works.
        # Reading goes on through the first probes, since good records may lie just past a run of bad ones.
        if self.breaker.probes >= _PROBES_BEFORE_PAUSE and ready and not ready[-1].trouble:
            held = "breaker"
        return Pressure(self.crew.running + len(ready) < self.limit, held, patience, self._sprints.quick)

    def abandon(self) -> None:
        """Interrupt whatever still works for a closed claim."""
        self.crew.abandon()
        for burial, job in self._failures.burials.items():
            if not job.claim.open:
                burial.cancel()

    def close(self) -> list["asyncio.Task[None]"]:
        tasks = [*self.crew.close(), *self._failures.burials]
        for task in tasks:
            task.cancel()
        return tasks

    def _schedule_arrivals(self) -> None:
        self._sprints.stop()
        self._arrivals.schedule(self._arrivals.count)

    def _earliest_start(self, now: float) -> float:
        start, batch = self._next_call, self.handler.batch
        if self.breaker.open:
            start = max(start, self.breaker.next_probe)
        if batch and self.scheduler.startable(batch) < batch:
            start = max(start, self.scheduler.ready[0].taken + self.handler.linger)
        if start <= now:
            for gauge in self.gauges:
                if gauge.room < 1:
                    self.limiting = gauge
                    return now + (
                        _POOL_RECHECK if now - self.denied_since < PAUSE_DELAY else _IDLE_POOL_RECHECK
                    )
        return start

    def _start(self, now: float) -> None:
        if self.breaker.open:
            self.breaker.probed(now)
            if self.breaker.probes % 2:  # every other probe is the newest record, far from a run of bad ones
                self.scheduler.ready.rotate()
        if self.handler.rate:
            self._next_call = max(self._next_call, now - _RATE_SLACK) + 1 / self.handler.rate
        worker = self.crew.employ()
        worker.jobs = self.scheduler.take(self.handler.batch or 1)
        self.denied_since = math.inf
        for gauge in self.gauges:
            gauge.reserve(worker, now)

    async def _work(self, worker: Worker) -> None:
        scheduler, breaker, tally, sprints = self.scheduler, self.breaker, self.tally, self._sprints
        clock, goes_on = time.monotonic, self._unhindered and not self.handler.batch
        await worker.turn
        now = clock()
        while True:
            started, turn, jobs = now, self._turn, worker.jobs
            if not jobs:
                self._wake()  # a sprint, which the dispatcher stops if a call waits
            elif now >= tally.next_sample:
                tally.sample(jobs[0].message, jobs[0].waiting_since, now)
            tally.started += len(jobs)
            error = await worker.call()
            if self.crew.closed:
                return
            now = clock()
            tally.worked += now - started
            if not jobs:
                sprints.end(worker, succeeded=error is None)
                jobs = worker.jobs  # the last call's, if the sprint was cut short
            elif self._unhindered:
                sprints.note(len(jobs), worker.took)
            if error is None:
                tally.handled += len(jobs)
                breaker.succeeded(started)
                scheduler.finish(jobs)
                fair = now < self._turn_ends or turn != self._turn
                if goes_on and fair and scheduler.ready and not breaker.open:
                    if self._turn_ends == math.inf:
                        self._turn_ends = now + TURN
                        self._wake()
                    worker.jobs = [scheduler.ready.popleft()]
                    continue
            elif jobs:
                self._failures.settle(jobs, error, now)
            self._rest(worker, error, started, now)
            del jobs, error
            await worker.turn
            now = clock()

    def _rest(self, worker: Worker, error: BaseException | None, started: float, now: float) -> None:
        if self._auto and not isinstance(error, NeverRetry | Abandoned):
            saturated = self.crew.running + len(self.scheduler.ready) > self.limit and not self.limiting
            self._auto.observe(
                started, now, succeeded=error is None, saturated=saturated and now >= self._next_call
            )
            self.limit = self._auto.limit
        for gauge in self.gauges:
            gauge.release(worker)
            gauge.read(now)  # or the connection that it gave back would hide one that a new call takes
        self.crew.rest(worker)
        self._wake()
