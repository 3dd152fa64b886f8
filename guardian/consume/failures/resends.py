"""Sends a call's outputs, and sends those that fail again without running the handler again.

The call stays open meanwhile. If it ended, a middleware might roll back work that the handler would not do again.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence

from guardian.clock import Clock
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.failures.retries import FailureHandler
from guardian.consume.handler import Handler
from guardian.consume.processing.outputs import Output, OutputError, OutputWriter
from guardian.consume.processing.scheduler import Scheduler
from guardian.consume.processing.worker import Revoked, Worker

_CALL_SIZE = 64 * 1024  # What an open call is taken to keep in memory, besides its outputs.
_BUDGET_CHECK_INTERVAL = 0.05


class OutputSender:
    def __init__(
        self,
        handler: Handler,
        writer: OutputWriter,
        scheduler: Scheduler,
        failures: FailureHandler,
        on_idle: Callable[[Worker], None],
        clock: Clock,
    ) -> None:
        """`on_idle` is told when a waiting call stops counting toward the handler's concurrency."""
        self._handler = handler
        self._writer = writer
        self._scheduler = scheduler
        self._failures = failures
        self._on_idle = on_idle
        self._clock = clock
        self._budget_queue = asyncio.Lock()
        self._waiting: set[Worker] = set()
        self.idle = 0  # Waiting calls that leave their place to others.

    async def send(self, worker: Worker, outputs: Sequence[Output]) -> None:
        try:
            await self._writer.send(outputs)
        except OutputError as error:
            with self._wait(worker, outputs):
                await self._resend(worker, error)

    def revoked(self) -> None:
        """A rebalance or a stop does not wait for outputs that have failed."""
        for worker in self._waiting:
            if not all(job.partition.active for job in worker.jobs):
                worker.revoke()

    async def _resend(self, worker: Worker, error: OutputError) -> None:
        jobs, failures, budget = worker.jobs, self._failures, self._failures.budget
        while True:
            failure = diagnose(error, self._handler)
            if not all(job.partition.active for job in jobs):
                raise Revoked
            if len(jobs) > 1 and failure.fault != "downstream":
                raise error  # Only splitting the batch can tell whose output it is.
            retry = failures.note(jobs, failure, error, worker.call_number, self._clock())
            if retry.given_up:
                raise error
            await asyncio.sleep(failures.delay(jobs[0], retry))
            if failures.needs_budget(retry):
                async with self._budget_queue:
                    while not (budget.take_credit(self._clock()) or budget.take_probe(self._clock())):
                        await asyncio.sleep(_BUDGET_CHECK_INTERVAL)
            failures.starting(jobs)
            try:
                return await self._writer.send(error.unsent)
            except OutputError as again:
                error = again

    @contextlib.contextmanager
    def _wait(self, worker: Worker, outputs: Sequence[Output]) -> Iterator[None]:
        """Let another call take this one's place, if the in-flight bytes have room for what this one keeps."""
        size = _CALL_SIZE + sum(output.size for output in outputs)
        idle = self._scheduler.bytes + size <= self._handler.max_in_flight_bytes
        self._waiting.add(worker)
        self.idle += idle
        self._scheduler.bytes += size * idle
        if idle:
            self._on_idle(worker)
        try:
            yield
        finally:
            self._waiting.remove(worker)
            self.idle -= idle
            self._scheduler.bytes -= size * idle
