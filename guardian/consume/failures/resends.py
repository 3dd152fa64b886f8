"""Sends a call's outputs, and sends those that fail again without running the handler again.

The call stays open meanwhile. If it ended, a middleware might roll back work that the handler would not do again.
"""

import asyncio
import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from weakref import WeakKeyDictionary

from guardian.clock import Clock
from guardian.consume.failures.breaker import RetryBudget
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.failures.retries import FailureHandler
from guardian.consume.handler import Handler
from guardian.consume.processing.outputs import Output, OutputError, OutputWriter
from guardian.consume.processing.scheduler import Job, PartitionState, Scheduler
from guardian.consume.processing.worker import Revoked, Worker

_CALL_SIZE = 64 * 1024  # What an open call is taken to keep in memory, besides its outputs.
_BUDGET_CHECK_INTERVAL = 0.05
_START_DELAY = 1.0
_NONE = frozenset[bytes]()


class OutputSender:
    def __init__(
        self,
        handler: Handler,
        writer: OutputWriter,
        scheduler: Scheduler,
        failures: FailureHandler,
        on_wait: Callable[[Worker], None],
        clock: Clock,
    ) -> None:
        """`on_wait` is told when a call begins to wait, and so leaves its place to another."""
        self._handler = handler
        self._writer = writer
        self._scheduler = scheduler
        self._failures = failures
        self._on_wait = on_wait
        self._clock = clock
        # Its own, so that outputs do not queue behind the retries of another downstream's outage.
        self._budget = RetryBudget(handler.max_backoff)
        self._between_tries: set[Worker] = set()
        self._budget_queue = asyncio.Lock()
        self._waiting_bytes = Counter[PartitionState]()
        self._acknowledged = WeakKeyDictionary[Job, frozenset[bytes]]()  # Before its batch was split.
        self.waiting: set[Worker] = set()

    async def send(self, worker: Worker, outputs: Sequence[Output]) -> None:
        jobs = worker.jobs
        sent = self._acknowledged.get(jobs[0], _NONE) if self._acknowledged else _NONE
        if sent and all(self._acknowledged.get(job) is sent for job in jobs):
            outputs = [output for output in outputs if _digest(output) not in sent]
        else:
            sent = _NONE
        try:
            try:
                await self._writer.send(outputs)
            except OutputError as error:
                with self._wait(worker, outputs):
                    await self._resend(worker, error)
        except OutputError as error:
            sent |= {*map(_digest, outputs)} - {*map(_digest, error.unsent)}
            self._acknowledged.update(dict.fromkeys(jobs, sent))
            raise

    def admit(self, jobs: list[Job], now: float) -> list[Job]:
        """Those that may start. The rest are put back, since their partitions have enough calls waiting."""
        share = self._handler.max_in_flight_bytes / 2 / max(1, len(self._scheduler.partitions))
        full = {job.partition for job in jobs if self._waiting_bytes[job.partition] >= share}
        self._scheduler.put_back([job for job in jobs if job.partition in full], now + _START_DELAY)
        return [job for job in jobs if job.partition not in full]

    def revoked(self) -> None:
        """A rebalance or a stop waits for outputs that are being sent, but not for their next try."""
        for worker in self._between_tries:
            if not all(job.partition.active for job in worker.jobs):
                worker.revoke()

    async def _resend(self, worker: Worker, error: OutputError) -> None:
        jobs, failures = worker.jobs, self._failures
        while True:
            failure = diagnose(error, self._handler)
            if not all(job.partition.active for job in jobs):
                raise Revoked
            if len(jobs) > 1 and failure.fault != "downstream":
                raise error  # Only splitting the batch can tell whose output it is.
            retry = failures.note(jobs, failure, error, self._clock())
            if retry.given_up:
                raise error
            self._between_tries.add(worker)
            try:
                await asyncio.sleep(failures.delay(jobs[0], retry))
                if not failures.policy.would_spend(retry):
                    await self._wait_for_budget()
            finally:
                self._between_tries.remove(worker)
            failures.starting(jobs)
            try:
                await self._writer.send(error.unsent)
            except OutputError as again:
                error = again
            else:
                self._budget.earn(self._clock())
                return

    async def _wait_for_budget(self) -> None:
        async with self._budget_queue:
            while not (self._budget.take_extra(self._clock()) or self._budget.take_probe(self._clock())):
                await asyncio.sleep(_BUDGET_CHECK_INTERVAL)

    @contextlib.contextmanager
    def _wait(self, worker: Worker, outputs: Sequence[Output]) -> Iterator[None]:
        """Count the call's records as waiting, and what it keeps in memory as in flight."""
        jobs = worker.jobs
        size = (_CALL_SIZE + sum(output.size for output in outputs)) // len(jobs)

        def count(sign: int) -> None:
            for job in jobs:
                job.partition.waiting += sign
                job.partition.bytes += sign * size
                self._scheduler.bytes += sign * size
                self._waiting_bytes[job.partition] += sign * size
            self._waiting_bytes = +self._waiting_bytes

        count(1)
        self.waiting.add(worker)
        self._on_wait(worker)
        try:
            yield
        finally:
            self.waiting.remove(worker)
            count(-1)


def _digest(output: Output) -> bytes:
    return hashlib.sha256(repr(output).encode()).digest()
