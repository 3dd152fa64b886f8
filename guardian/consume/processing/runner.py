"""Runs one handler: takes its records in, starts the calls that its limits allow, and acts on each result."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import Message

from guardian.clock import Clock
from guardian.consume.backpressure.concurrency import AutoLimit
from guardian.consume.backpressure.pause import PAUSE_DELAY, HandlerLoad, PausePolicy, Reason
from guardian.consume.backpressure.pools import PoolLimiter
from guardian.consume.failures.dead_letter_tasks import DeadLetterTasks
from guardian.consume.failures.resends import OutputSender
from guardian.consume.failures.retries import FailureHandler
from guardian.consume.handler import Handler
from guardian.consume.monitoring.holds import HoldMonitor
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.blocking import BlockingGuard
from guardian.consume.processing.instrumentation import instrumented
from guardian.consume.processing.outputs import Collected, OutputWriter, stage
from guardian.consume.processing.rate import CallRate
from guardian.consume.processing.scheduler import Job, PartitionState, Scheduler
from guardian.consume.processing.staging import Staging
from guardian.consume.processing.worker import Revoked, Worker
from guardian.consume.processing.worker_pool import WorkerPool
from guardian.consume.record import sizes_of
from guardian.retry import NeverRetry

_TIME_SLICE = 0.005  # After this long, a worker whose calls never await lets the event loop run.
_POOL_RECHECK = 0.002  # Nothing tells us when other code returns a connection, so a full pool is polled.
_SLOW_POOL_RECHECK = 0.02  # Once partitions are paused for the pool.
_HOLD_CHECK_INTERVAL = 1.0


class HandlerRunner:
    def __init__(
        self,
        handler: Handler,
        pools: list[PoolLimiter],
        writer: OutputWriter,
        request_dispatch: Callable[[], None],
        guard: BlockingGuard,
        clock: Clock,
        *,
        strict: bool,
        group: str = "",
        exactly_once: bool = False,
    ) -> None:
        make_worker, writer = instrumented(handler, group, writer)
        self.handler = handler
        self.pools = pools
        self.rate = CallRate(handler)
        self._auto = AutoLimit() if handler.concurrency == "auto" else None
        self.concurrency = self._auto.limit if self._auto else int(handler.concurrency)
        self.scheduler = scheduler = Scheduler()
        self.policy = PausePolicy(self.scheduler, handler.max_in_flight, handler.max_in_flight_bytes)
        self.stats = stats = HandlerStats()
        self._dead_letters = DeadLetterTasks(handler, scheduler, writer, stats, request_dispatch, clock)
        self.failures = FailureHandler(handler, scheduler, self._dead_letters, stats, clock, strict=strict)
        self.holds = HoldMonitor(handler.name, self.failures.policy, self._dead_letters)
        self._outputs = OutputSender(handler, writer, scheduler, self.failures, self._free, clock)
        self.staging = Staging(handler, scheduler, self.failures, stats, clock) if exactly_once else None
        if self.staging:
            self.failures.skip, self._dead_letters.store = self.staging.skipped, self.staging.store_letter
        self.workers = WorkerPool(handler, make_worker, self._outputs.send, self._work, guard, clock)
        self.got_records = False  # From the last read.
        self.limiting_pool: PoolLimiter | None = None  # The pool that keeps ready records from starting.
        self.limited_since = math.inf  # Since when a pool has let no call start.
        self._shed = self._shed_if_expired if handler.expire_after else None
        self._request_dispatch = request_dispatch
        self._clock = clock
        self._slice_ends = -math.inf  # When workers that take records by themselves must request a dispatch.
        self._paused_for_pool = False
        self._retrying: set[Worker] = set()
        self._retried_last = False  # The last call that was dispatched is a retry.
        self._next_hold_check = -math.inf

    @property
    def running(self) -> int:
        """The calls that count toward `concurrency`."""
        return self.workers.running - len(self._outputs.waiting)

    def accept(self, partition: PartitionState, offsets: Sequence[int], messages: list[Any]) -> None:
        """Take in messages that were read from a partition, by ascending offset."""
        now = self._clock()
        new = partition.offsets.add(offsets, now)
        if len(new) < len(messages):
            by_offset = dict(zip(offsets, messages, strict=True))
            messages = [by_offset[offset] for offset in new]
        sizes = sizes_of(messages)
        self.scheduler.add(partition, zip(new, self._keys(messages), sizes, messages, strict=True), now)
        self.policy.record_size = max(max(sizes, default=0), self.policy.record_size // 4, 1)
        self.got_records = True
        self._request_dispatch()

    def dispatch(self, now: float) -> float:
        """Start the calls that may start, and return when to dispatch again."""
        scheduler = self.scheduler
        if self.handler.group_rate:
            self.rate.own(len(scheduler.partitions))
        if now >= self._next_hold_check:
            self._next_hold_check = now + _HOLD_CHECK_INTERVAL
            self.holds.update(now)
            if self._shed:
                scheduler.shed_held(self._shed)
        probe_waits = scheduler.due and (retry := scheduler.due[0].retry) and retry.budgeted
        self.failures.release_due(now, may_probe=self._has_room_for_retry() and not probe_waits)
        if self._shed:
            scheduler.shed_first(self._shed)
        self._slice_ends, again = now + _TIME_SLICE, math.inf
        self.limiting_pool = None
        while (scheduler.ready or scheduler.due) and self.running < self.concurrency:
            if (again := self._earliest_start(now)) > now:
                break
            self._start(now)
            again = math.inf
        if not self.handler.batch:  # A batch takes a key's whole queue, so a hot key needs no early start.
            scheduler.workers = self.running
        self.limited_since = min(self.limited_since, now) if self.limiting_pool else math.inf
        return min(again, scheduler.next_due)

    def load(self, now: float, pause_delay: float) -> HandlerLoad:
        ready = self.scheduler.ready
        self._paused_for_pool = now - self.limited_since >= PAUSE_DELAY or (
            self._paused_for_pool and bool(ready) and not all(pool.at_low_mark for pool in self.pools)
        )
        reason: Reason | None = "pool" if self._paused_for_pool else None
        idle_workers = self.running + len(ready) + len(self.scheduler.due) < self.concurrency
        failures = self.failures
        return HandlerLoad(
            idle_workers, reason, pause_delay, bool(failures.policy.failing), failures.breaker.open
        )

    def revoke(self, partitions: Collection[PartitionState]) -> None:
        self.scheduler.revoke(partitions)
        self.failures.revoked()
        self._outputs.revoked()

    def cancel_revoked(self) -> None:
        """Cancel whatever still runs for a revoked partition."""
        self.workers.cancel_revoked()
        self._dead_letters.cancel_revoked()

    def close(self) -> list["asyncio.Task[None]"]:
        tasks = [*self.workers.close(), *self._dead_letters.close()]
        for task in tasks:
            task.cancel()
        return tasks

    def _keys(self, messages: list[Any]) -> Iterable[Hashable]:
        """What each message is ordered by."""
        order = self.handler.order
        if order == "key":
            return map(Message.key, messages)
        return repeat(order if order == "partition" else None, len(messages))

    def _earliest_start(self, now: float) -> float:
        start, batch = self.rate.next_call, self.handler.batch
        if self.failures.breaker.open:
            start = max(start, self.failures.breaker.next_probe)
        if batch and not self.scheduler.due and self.scheduler.startable(batch) < batch:
            start = max(start, self.scheduler.ready[0].read_at + self.handler.linger)
        if start <= now:
            for pool in self.pools:
                if pool.room < 1:
                    self.limiting_pool = pool
                    paused = now - self.limited_since >= PAUSE_DELAY
                    return now + (_SLOW_POOL_RECHECK if paused else _POOL_RECHECK)
        return start

    def _has_room_for_retry(self) -> bool:
        return 2 * len(self._retrying) < self.concurrency

    def _start(self, now: float) -> None:
        """While untried records are ready, retries get at most every other call, and half of the workers."""
        scheduler, breaker, limit = self.scheduler, self.failures.breaker, self.handler.batch or 1
        retries = bool(scheduler.due) and (
            not scheduler.ready or (not self._retried_last and self._has_room_for_retry())
        )
        if retries:
            scheduler.prefer_due(limit)
        elif breaker.open:
            scheduler.prefer_probe(at_random=breaker.probes % 4 >= 2)
        jobs = scheduler.take(limit, self._shed)
        if self._outputs.waiting:
            jobs = self._outputs.admit(jobs, now)
        if self.staging and self.staging.full:
            jobs = self.staging.admit(jobs, now)
        if not jobs:
            return
        self._retried_last = retries
        if self.failures.policy.failing:
            self.failures.starting(jobs)
        if breaker.open:
            breaker.probed(now)
        if self.rate.limited:
            self.rate.started(now)
        worker = self.workers.start(jobs)
        if jobs[0].retry:
            self._retrying.add(worker)
        self.limited_since = math.inf
        for pool in self.pools:
            pool.reserve(worker, now)

    def _shed_if_expired(self, job: Job) -> bool:
        written: int = job.message.timestamp()[1]
        age = time.time() - written / 1000
        if expired := written >= 0 and age > (self.handler.expire_after or math.inf):
            self.failures.expire(job, age)
        return expired

    async def _work(self, worker: Worker) -> None:
        """A worker's task. Where only concurrency limits the calls, it takes its next record by itself."""
        handler, scheduler, failures, stats = self.handler, self.scheduler, self.failures, self.stats
        clock, shed, breaker = self._clock, self._shed, failures.breaker
        resending, staging = self._outputs.waiting, self.staging
        takes_next = not (self.pools or self.rate.limited or self._auto or handler.batch)
        collected = Collected()
        if staging:
            stage.set(collected.keep)
        await worker.wakeup
        now = clock()
        while True:
            started, jobs = now, worker.jobs
            if now >= stats.next_sample:
                stats.sample(jobs[0].message, jobs[0].waiting_since, now)
            stats.started += len(jobs)
            error = await worker.call(now)
            if self.workers.closed:
                return
            now = clock()
            stats.worked += now - started
            if error is None:
                if staging:
                    staging.handled(jobs, collected.copy(), started, now)
                    collected.clear()
                else:
                    stats.handled += len(jobs)
                    if failures.needs_successes:
                        failures.succeeded(jobs, started, now)
                    scheduler.finish(jobs)
                if slice_ended := now >= self._slice_ends:
                    self._request_dispatch()
                goes_on = takes_next and (worker.has_awaited or not slice_ended)
                goes_on = goes_on and not (breaker.open or scheduler.due or jobs[0].retry or resending)
                if goes_on and not (staging and staging.full) and (jobs := scheduler.take(1, shed)):
                    worker.jobs = jobs
                    continue
            else:
                collected.clear()
                failures.failed(jobs, error, now)
            self._release(worker, error, started, now)
            del jobs, error
            await worker.wakeup
            now = clock()

    def _release(self, worker: Worker, error: BaseException | None, started: float, now: float) -> None:
        if self._auto and not isinstance(error, NeverRetry | Revoked):
            has_more_work = self.running + len(self.scheduler.ready) > self.concurrency
            saturated = has_more_work and not self.limiting_pool and now >= self.rate.next_call
            self._auto.observe(started, now, succeeded=error is None, saturated=saturated)
            self.concurrency = self._auto.limit
        self._free(worker)
        self.workers.release(worker)

    def _free(self, worker: Worker) -> None:
        """Let other calls have what this one had reserved."""
        self._retrying.discard(worker)
        for pool in self.pools:
            pool.release(worker)
            # Otherwise the connection that it returned would hide one that a new call takes.
            pool.read(self._clock())
        self._request_dispatch()
