"""What becomes of records that fail or expire: a batch is split, and a record is retried or dead-lettered."""

import asyncio
import itertools
import logging
import random
from collections.abc import Callable

from guardian.consume import log
from guardian.consume.failures.breaker import Breaker, RetryState
from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.scheduler import Job, Scheduler
from guardian.consume.processing.worker import Revoked
from guardian.logs import RateLimitedLog, describe
from guardian.retry import NeverRetry, RetryAfter


class FailureHandler:
    def __init__(
        self,
        handler: Handler,
        scheduler: Scheduler,
        breaker: Breaker,
        writer: OutputWriter,
        stats: HandlerStats,
        request_dispatch: Callable[[], None],
    ) -> None:
        self._handler = handler
        self._scheduler = scheduler
        self._breaker = breaker
        self._writer = writer
        self._stats = stats
        self._request_dispatch = request_dispatch
        self._logger = RateLimitedLog(log)
        self.dead_letter_tasks: dict[asyncio.Task[None], Job] = {}

    def handle(self, jobs: list[Job], error: BaseException, now: float) -> None:
        job = jobs[0]
        if isinstance(error, NeverRetry):
            self._breaker.probe_again()
        if isinstance(error, Revoked):
            self._scheduler.put_back(jobs)
        elif (wait := _requested_wait(error)) is not None:
            self._stats.deferred += len(jobs)
            if not job.retry:
                self._breaker.count_failure(now)
            for deferred in jobs:
                deferred.retry = deferred.retry or RetryState(failed_at=now)
            self._log("wait", job, f"waits: {error}")
            self._scheduler.put_back(jobs, now + max(wait, self._handler.backoff) * random.uniform(1, 1.1))
        elif len(jobs) > 1:
            if not isinstance(error, NeverRetry):
                self._stats.failed += 1
                self._log("failure", job, f"and {len(jobs) - 1} more failed; splitting the batch", error)
            self._scheduler.split(jobs)
        elif isinstance(error, NeverRetry):
            self._dead_letter(job, describe(error), 1 + (job.retry.failures if job.retry else 0))
        else:
            self._retry(job, error, now)

    def expire(self, job: Job, age: float) -> None:
        """No handler will see this record, so the rest of its key need not wait for it."""
        why = f"it is {age:,.1f} s old, and expire_after is {self._handler.expire_after:g} s"
        self._stats.expired += 1
        self._log("expiry", job, f"expired: {why}")
        self._scheduler.release_key(job)
        if self._handler.expired == "skip":
            self._scheduler.finish([job])
        else:
            self._dead_letter(job, f"Expired: {why}", 0)

    def release_due(self, now: float) -> None:
        """Act on the records whose back-off has ended."""
        for job in self._scheduler.take_due(now):
            if job.retry and self._breaker.exhausted(job.retry):
                self._dead_letter(job, job.retry.error, job.retry.failures)
            else:
                self._scheduler.put_back([job])

    def _retry(self, job: Job, error: BaseException, now: float) -> None:
        retry = job.retry = job.retry or RetryState()
        retry.error = describe(error)
        job.batch_limit = 1
        self._stats.failed += 1
        give_up = self._breaker.failed(retry, error, now)
        self._log("failure", job, f"failed on try {retry.failures}: {retry.error}", error)
        if give_up:
            self._dead_letter(job, retry.error, retry.failures)
        else:
            self._scheduler.put_back([job], now + self._backoff(retry.failures))

    def _backoff(self, failures: int) -> float:
        longest = min(self._handler.max_backoff, self._handler.backoff * 2.0 ** min(failures - 1, 40))
        return longest * random.uniform(0.5, 1)

    def _dead_letter(self, job: Job, error: str, attempts: int) -> None:
        """The key stays blocked until the dead letter is acknowledged. The worker is free."""
        task = asyncio.create_task(self._write_dead_letter(job, error, attempts))
        self.dead_letter_tasks[task] = job
        task.add_done_callback(self._dead_letter_done)

    async def _write_dead_letter(self, job: Job, error: str, attempts: int) -> None:
        for tries in itertools.count(1):
            try:
                await self._writer.dead_letter(job.message, error, attempts)
            except Exception as refusal:
                text = f"stays uncommitted, with no dead letter: {refusal}"
                self._log("refusal", job, text, level=logging.ERROR)
                job.partition.waiting += 1  # So that a partition full of these is paused as blocked.
                try:
                    await asyncio.sleep(max(1, self._backoff(tries)))
                finally:
                    job.partition.waiting -= 1
            else:
                self._stats.dead_lettered += 1
                self._log("dead letter", job, f"went to dead letters: {error}")
                return

    def _dead_letter_done(self, task: "asyncio.Task[None]") -> None:
        jobs = [self.dead_letter_tasks.pop(task)]
        if task.cancelled() or task.exception():
            self._scheduler.put_back(jobs)
        else:
            self._scheduler.finish(jobs)
        self._request_dispatch()

    def _log(
        self, kind: str, job: Job, text: str, error: BaseException | None = None, level: int | None = None
    ) -> None:
        self._logger(f"{self._handler.name}: {job} {text}", error, kind=kind, level=level)


def _requested_wait(error: BaseException) -> float | None:
    if isinstance(error, RetryAfter):
        return error.seconds
    # `Throttled`, from a guardian.Producer that the handler uses by itself.
    return getattr(error, "retry_after", None) if isinstance(error, BufferError) else None
