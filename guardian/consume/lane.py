"""One handler at work: its records in flight, its workers, and what keeps more from starting."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from guardian.consume import django
from guardian.consume.breaker import Breaker
from guardian.consume.concurrency import MAX_CONCURRENCY, AutoLimit
from guardian.consume.failures import Failures
from guardian.consume.gauge import Gauge
from guardian.consume.handler import Handler
from guardian.consume.log import Sparing
from guardian.consume.outcomes import NeverRetry
from guardian.consume.outputs import Outlet
from guardian.consume.pause import PATIENCE, PausePolicy, Pressure, Reason
from guardian.consume.record import UNREADABLE_HEADERS
from guardian.consume.scheduler import Claim, Scheduler
from guardian.consume.tally import Tally
from guardian.consume.threads import Threads
from guardian.consume.worker import Abandoned, Worker
from guardian.errors import GuardianError

_TURN = 0.005  # handlers that never wait give the event loop a turn this often
_POOL_RECHECK = 0.002  # others' connections come back unannounced
_IDLE_POOL_RECHECK = 0.02
_PROBES_BEFORE_PAUSE = 5  # about a second and a half
_RATE_SLACK = 0.005  # how late a timer may fire without costing calls


class Lane:
    def __init__(
        self, handler: Handler, gauges: list[Gauge], outlet: Outlet, wake: Callable[[], None], *, strict: bool
    ) -> None:
        """`wake` asks for a call of `dispatch`."""
        self.handler = handler
        self.gauges = gauges
        self.scheduler = Scheduler()
        self.policy = PausePolicy(self.scheduler, handler.max_in_flight, handler.max_in_flight_bytes)
        self.breaker = Breaker(handler.attempts, handler.give_up_after, strict=strict)
        self.tally = Tally()
        self.running = 0
        self.fed = False  # by the last read
        self.crash: BaseException | None = None
        self.limiting: Gauge | None = None  # the pool that keeps ready records from starting
        self.denied_since = math.inf  # since when it has let none start
        self._auto = AutoLimit() if handler.concurrency == "auto" else None
        self.limit = self._auto.limit if self._auto else int(handler.concurrency)
        self._failures = Failures(handler, self.scheduler, self.breaker, outlet, self.tally, wake)
        self._outlet = outlet
        self._wake = wake
        threads = MAX_CONCURRENCY if self._auto else self.limit
        self._threads = None if handler.is_async else Threads(threads, handler.name, django.disconnect)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._turn_ends = math.inf  # until a worker goes on to a further record in this turn of the loop
        self._next_call = -math.inf
        self._held_by_pool = self._closed = False
        self._log_overdue = Sparing()

    def accept(self, claim: Claim, records: Iterable[tuple[int, Any]]) -> None:
        """Take messages in, each with the offset that its partition's ledger knows it by."""
        add, now, order, largest = self.scheduler.add, time.monotonic(), self.handler.order, 1
        by_key, fixed_key = order == "key", order if order == "partition" else None
        for offset, message in records:
            key = message.key()
            size = len(message) + (len(key) if key else 0)
            try:
                if headers := message.headers():
                    size += sum(len(name) + len(value or b"") for name, value in headers)
            except UNREADABLE_HEADERS:
                pass
            if size > largest:
                largest = size
            add(claim, offset, key if by_key else fixed_key, size, message, now)
        self.policy.record_size = max(largest, self.policy.record_size // 4)
        self.fed = True
        self._wake()

    def dispatch(self, now: float) -> float:
        """Start what may start, and return when to look again."""
        self._failures.release_due(now)
        self._turn_ends = math.inf
        self.limiting = None
        again = math.inf
        while self.scheduler.ready and self.running < self.limit:
            if (again := self._earliest_start(now)) > now:
                break
            self._start(now)
            again = math.inf
        self.denied_since = min(self.denied_since, now) if self.limiting else math.inf
        return min(again, self.scheduler.next_due)

    def pressure(self, now: float, patience: float) -> Pressure:
        ready = self.scheduler.ready
        self._held_by_pool = now - self.denied_since >= PATIENCE or (
            self._held_by_pool and bool(ready) and not all(gauge.relaxed for gauge in self.gauges)
        )
        held: Reason | None = "pool" if self._held_by_pool else None
        # With no untried record left to probe with, only a new one can show that the downstream works.
        # Reading goes on through the first probes, since good records may lie just past a run of bad ones.
        if self.breaker.probes >= _PROBES_BEFORE_PAUSE and ready and not ready[-1].trouble:
            held = "breaker"
        return Pressure(self.running + len(ready) < self.limit, held, patience)

    def enforce_timeout(self, now: float) -> None:
        for worker in self.overdue(now):
            job = worker.jobs[0]
            text = f"the handler ran past its timeout of {self.handler.timeout:g} s"
            self._log_overdue(
                f"{self.handler.name}: {job.claim.topic}[{job.claim.partition}]@{job.offset}: {text}"
            )
            worker.interrupt(TimeoutError(text))

    def overdue(self, now: float) -> list[Worker]:
        return [worker for worker in self._workers if worker.deadline < now] if self.running else []

    def abandon(self) -> None:
        """Interrupt whatever still works for a closed claim."""
        for worker in self._workers:
            if not all(job.claim.open for job in worker.jobs):
                worker.abandon()
        for burial, job in self._failures.burials.items():
            if not job.claim.open:
                burial.cancel()

    def close(self) -> list["asyncio.Task[None]"]:
        self._closed = True
        tasks = [*(worker.task for worker in self._workers), *self._failures.burials]
        for task in tasks:
            task.cancel()
        if self._threads:
            self._threads.close()
        return tasks

    def _earliest_start(self, now: float) -> float:
        start, batch = self._next_call, self.handler.batch
        if self.breaker.open:
            start = max(start, self.breaker.next_probe)
        if batch and not self._batch_is_full(batch):
            start = max(start, self.scheduler.ready[0].taken + self.handler.linger)
        if start <= now:
            for gauge in self.gauges:
                if gauge.room < 1:
                    self.limiting = gauge
                    return now + (_POOL_RECHECK if now - self.denied_since < PATIENCE else _IDLE_POOL_RECHECK)
        return start

    def _batch_is_full(self, size: int) -> bool:
        count = 0
        for leader in self.scheduler.ready:
            count += 1 + len(leader.claim.keys.get(leader.key) or ())
            if count >= size:
                return True
        return False

    def _start(self, now: float) -> None:
        if self.breaker.open:
            self.breaker.probed(now)
            if self.breaker.probes % 2:  # every other probe is the newest record, far from a run of bad ones
                self.scheduler.ready.rotate()
        if self.handler.rate:
            self._next_call = max(self._next_call, now - _RATE_SLACK) + 1 / self.handler.rate
        if self._idle and (worker := self._idle.pop()).turn and not worker.turn.done():
            worker.turn.set_result(None)
        else:
            worker = Worker(self.handler, self._outlet, self._threads)
            worker.task = asyncio.create_task(self._work(worker), name=f"guardian:{self.handler.name}")
            worker.task.add_done_callback(self._ended)
            self._workers.append(worker)
        worker.jobs = self.scheduler.take(self.handler.batch or 1)
        self.running += 1
        self.denied_since = math.inf
        for gauge in self.gauges:
            gauge.reserve(worker, now)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not self._closed:
            cause = None if task.cancelled() else task.exception()
            self.crash = cause or GuardianError(f"a task of handler {self.handler.name} was cancelled")

    async def _work(self, worker: Worker) -> None:
        scheduler, breaker, tally, clock = self.scheduler, self.breaker, self.tally, time.monotonic
        unhindered = not (self.gauges or self.handler.rate or self.handler.batch or self._auto)
        now = clock()
        while True:
            started, jobs = now, worker.jobs
            if now >= tally.next_sample:
                tally.sample(jobs[0], now)
            tally.started += len(jobs)
            error = await worker.call(started)
            if self._closed:
                return
            now = clock()
            tally.worked += now - started
            if error is None:
                tally.handled += len(jobs)
                breaker.succeeded(started)
                scheduler.finish(jobs)
                if unhindered and scheduler.ready and now < self._turn_ends and not breaker.open:
                    if self._turn_ends == math.inf:
                        self._turn_ends = now + _TURN
                        self._wake()
                    worker.jobs = [scheduler.ready.popleft()]
                    continue
            else:
                self._failures.settle(jobs, error, now)
            self._rest(worker, error, started, now)
            del jobs, error
            worker.turn = asyncio.get_running_loop().create_future()
            await worker.turn
            now = clock()

    def _rest(self, worker: Worker, error: BaseException | None, started: float, now: float) -> None:
        if self._auto and not isinstance(error, NeverRetry | Abandoned):
            saturated = self.running + len(self.scheduler.ready) > self.limit and not self.limiting
            self._auto.observe(
                started, now, succeeded=error is None, saturated=saturated and now >= self._next_call
            )
            self.limit = self._auto.limit
        for gauge in self.gauges:
            gauge.release(worker)
        worker.jobs = []
        self.running -= 1
        self._idle.append(worker)
        self._wake()
