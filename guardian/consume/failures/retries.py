"""What becomes of a handler's records when a call fails: a split, a retry, or a dead letter."""

import asyncio
import itertools
import logging
import random
from collections.abc import Callable

from guardian.consume.failures.breaker import Breaker, RetryState
from guardian.consume.handler import Handler
from guardian.consume.log import Sparing, describe
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.call import Abandoned
from guardian.consume.processing.outputs import Writer
from guardian.consume.processing.scheduler import Job, Scheduler
from guardian.retry import Expired, NeverRetry, RetryAfter


class FailureHandler:
    def __init__(
        self,
        handler: Handler,
        scheduler: Scheduler,
        breaker: Breaker,
        outlet: Writer,
        tally: HandlerStats,
        wake: Callable[[], None],
    ) -> None:
        self._handler = handler
        self._scheduler = scheduler
        self._breaker = breaker
        self._outlet = outlet
        self._tally = tally
        self._wake = wake
        self.burials: dict[asyncio.Task[None], Job] = {}
        self._log_failure, self._log_wait, self._log_burial = Sparing(), Sparing(), Sparing()
        self._log_expiry, self._log_refusal = Sparing(), Sparing(logging.ERROR)

    def settle(self, jobs: list[Job], error: BaseException, now: float) -> None:
        job = jobs[0]
        if isinstance(error, NeverRetry):
            self._breaker.unproven()
        if isinstance(error, Abandoned):
            self._scheduler.put_back(jobs)
        elif (wait := _asked_to_wait(error)) is not None:
            self._tally.deferred += len(jobs)
            if not job.trouble:
                self._breaker.refused(now)
            for deferred in jobs:
                deferred.trouble = deferred.trouble or RetryState(failed=now)
            self._log_wait(f"{self._name(job)} waits: {error}")
            self._scheduler.put_back(jobs, now + max(wait, self._handler.backoff) * random.uniform(1, 1.1))
        elif len(jobs) > 1:
            if not isinstance(error, NeverRetry):
                self._tally.failed += 1
                self._log_failure(
                    f"{self._name(job)} and {len(jobs) - 1} more failed; splitting the batch", error
                )
            self._scheduler.split(jobs)
        elif isinstance(error, Expired):
            self._tally.expired += 1
            self._log_expiry(f"{self._name(job)} expired: {error}")
            if self._handler.expired == "skip":
                self._scheduler.finish(jobs)
            else:
                self._bury(job, describe(error), 0)
        elif isinstance(error, NeverRetry):
            self._bury(job, describe(error), 1 + (job.trouble.failures if job.trouble else 0))
        else:
            self._retry(job, error, now)

    def release_due(self, now: float) -> None:
        for job in self._scheduler.take_due(now):
            if job.trouble and self._breaker.exhausted(job.trouble):
                self._bury(job, job.trouble.error, job.trouble.failures)
            else:
                self._scheduler.put_back([job])

    def _retry(self, job: Job, error: BaseException, now: float) -> None:
        trouble = job.trouble = job.trouble or RetryState()
        trouble.error = describe(error)
        job.batch_limit = 1
        self._tally.failed += 1
        given_up = self._breaker.failed(trouble, error, now)
        self._log_failure(f"{self._name(job)} failed on try {trouble.failures}: {trouble.error}", error)
        if given_up:
            self._bury(job, trouble.error, trouble.failures)
        else:
            self._scheduler.put_back([job], now + self._backoff(trouble.failures))

    def _backoff(self, failures: int) -> float:
        longest = min(self._handler.max_backoff, self._handler.backoff * 2.0 ** min(failures - 1, 40))
        return longest * random.uniform(0.5, 1)

    def _bury(self, job: Job, error: str, attempts: int) -> None:
        """The record keeps its key, but no worker, until the broker has its copy."""
        task = asyncio.create_task(self._copy(job, error, attempts))
        self.burials[task] = job
        task.add_done_callback(self._buried)

    async def _copy(self, job: Job, error: str, attempts: int) -> None:
        for tries in itertools.count(1):
            try:
                await self._outlet.bury(job.message, error, attempts)
            except Exception as refusal:
                self._log_refusal(f"{self._name(job)} stays uncommitted, with no dead letter: {refusal}")
                job.claim.waiting += 1  # so that a partition full of these is paused as blocked
                try:
                    await asyncio.sleep(max(1, self._backoff(tries)))
                finally:
                    job.claim.waiting -= 1
            else:
                self._tally.dead_lettered += 1
                self._log_burial(f"{self._name(job)} went to dead letters: {error}")
                return

    def _buried(self, task: "asyncio.Task[None]") -> None:
        jobs = [self.burials.pop(task)]
        if task.cancelled() or task.exception():
            self._scheduler.put_back(jobs)
        else:
            self._scheduler.finish(jobs)
        self._wake()

    def _name(self, job: Job) -> str:
        return f"{self._handler.name}: {job.claim.topic}[{job.claim.partition}]@{job.offset}"


def _asked_to_wait(error: BaseException) -> float | None:
    if isinstance(error, RetryAfter):
        return error.seconds
    # `Throttled`, from a guardian.Producer that the handler uses by itself
    return getattr(error, "retry_after", None) if isinstance(error, BufferError) else None
