"""Acts on the policy: a failed batch is split, and a failed record is tried again, held or dead-lettered."""

import math
import random
from collections.abc import Callable, Hashable, Sequence

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.failures.breaker import Breaker, RetryBudget
from guardian.consume.failures.dead_letter_tasks import DeadLetterTasks
from guardian.consume.failures.diagnosis import Failure, diagnose
from guardian.consume.failures.policy import FailurePolicy, RetryState
from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.scheduler import Job, Scheduler
from guardian.consume.processing.worker import Revoked
from guardian.logs import RateLimitedLog, describe
from guardian.retry import Expired

_STOPPED_AFTER = 5.0  # A partition with waiting records has stopped if none has succeeded for this long.


class FailureHandler:
    def __init__(
        self,
        handler: Handler,
        scheduler: Scheduler,
        dead_letters: DeadLetterTasks,
        stats: HandlerStats,
        clock: Clock,
        *,
        strict: bool,
    ) -> None:
        self._handler = handler
        self._scheduler = scheduler
        self._dead_letters = dead_letters
        self._stats = stats
        self._clock = clock
        self._logger = RateLimitedLog(log)
        self.policy = FailurePolicy[Job](
            handler.attempts, handler.give_up_after, _key_of, self._untried, strict=strict
        )
        self.breaker = Breaker(handler.max_backoff)
        self._budget = RetryBudget(handler.max_backoff)
        # Successes matter only after a failure, so most calls need not report theirs.
        self.needs_successes = False
        self.skip: Callable[[list[Job]], None] = scheduler.finish  # Finishes an expired record.

    def succeeded(self, jobs: list[Job], started: float, now: float) -> None:
        if self.policy.failing:
            for job in jobs:
                job.partition.succeeded_at = now
                if job.retry and job.retry.budgeted:
                    self._budget.earn(now)
        self.policy.succeeded(jobs, started)
        self.breaker.succeeded(started)
        self.needs_successes = self.policy.needs_successes or bool(self.breaker.failures_in_a_row)

    def failed(self, jobs: list[Job], error: BaseException, now: float) -> None:
        """Take back the jobs of a call that failed."""
        job = jobs[0]
        if isinstance(error, Revoked):
            self._scheduler.put_back(jobs)
            return
        failure = diagnose(error, self._handler)
        if len(jobs) > 1 and failure.fault != "downstream":
            if failure.fault != "never retry":
                self._stats.failed += 1
                self._log("failure", job, f"and {len(jobs) - 1} more failed; splitting the batch", error)
            self.breaker.probe_again()
            self._scheduler.split(jobs)
            return
        given_up = job.retry and job.retry.given_up  # While its outputs were being sent again.
        retry = job.retry if job.retry and given_up else self.note(jobs, failure, error, now)
        if retry.given_up:
            self._dead_letters.start(job, error, retry.failure.text, retry.failures)
            return
        if failure.fault != "downstream":
            job.batch_limit = 1
        self._scheduler.put_back(jobs, now + self.delay(job, retry))

    def note(
        self, jobs: list[Job], failure: Failure, error: BaseException, now: float, *, in_call: bool = True
    ) -> RetryState:
        """Count and log a failure, and return the first job's state. Only one `in_call` can open the breaker."""
        self.needs_successes = True
        if failure.fault == "downstream" and in_call and not all(job.retry for job in jobs):
            self.breaker.failed(now)
        elif failure.fault in ("record", "never retry", "dead_letter_on"):
            self.breaker.probe_again()
        for job in reversed(jobs):
            job.retry = retry = self.policy.failed(job, failure, now)
        self.policy.revoke(job for job in jobs if not job.partition.active and not retry.given_up)
        if retry.budgeted and retry.spends:
            self._budget.earn(now)
        if failure.wait is not None:
            self._stats.deferred += len(jobs)
            self._log("wait", jobs[0], f"waits: {failure.text}")
        elif failure.fault != "never retry":
            self._stats.failed += 1
            self._log("failure", jobs[0], f"failed on try {retry.failures}: {failure.text}", error)
        return retry

    def delay(self, job: Job, retry: RetryState) -> float:
        handler = self._handler
        if retry.failure.wait is not None:
            return max(retry.failure.wait, handler.backoff) * random.uniform(1, 1.1)
        tries = retry.spent if retry.spends and retry.tries > handler.attempts else retry.tries
        # A key with many bad records would never catch up if each took its full back-off.
        if (
            retry.spends
            and retry.failure.fault != "unknown"
            and retry.since - job.read_at > handler.max_backoff
        ):
            tries = 1
        return handler.backoff_after(tries)

    def _needs_budget(self, retry: RetryState) -> bool:
        """A retry waits for the budget if it would spend no attempt, unless the error said how long to wait."""
        retry.budgeted = retry.failure.wait is None and not self.policy.would_spend(retry)
        return retry.budgeted

    def release_due(self, now: float, *, may_probe: bool) -> None:
        """Queue the retries whose back-off has ended, as far as the budget allows."""
        scheduler = self._scheduler
        scheduler.release_due(now, self._needs_budget)
        while scheduler.held and self._budget.take_extra(now):
            scheduler.release_held()
        if scheduler.held and may_probe and self._budget.take_probe(now):
            scheduler.release_held()

    def starting(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.retry:
                self.policy.starting(job.retry, self._clock())

    def revoked(self) -> None:
        self.policy.revoke([job for job in self.policy.failing if not job.partition.active])

    def expire(self, job: Job, age: float) -> None:
        """No handler will see this record, so the rest of its key need not wait for it."""
        error = Expired(f"it is {age:,.1f} s old, and expire_after is {self._handler.expire_after:g} s")
        self._stats.expired += 1
        self._log("expiry", job, f"expired: {error}")
        self.policy.expired(job)
        self._scheduler.release_key(job)
        if self._handler.expired == "skip":
            self.skip([job])
        else:
            self._dead_letters.start(job, error, describe(error), 0)

    def _untried(self) -> float:
        """How many records may wait behind failed ones: all in flight, or any number if half the partitions stopped."""
        partitions, since = self._scheduler.partitions, self._clock() - _STOPPED_AFTER
        stopped = sum(partition.waiting > 0 and partition.succeeded_at < since for partition in partitions)
        return math.inf if 2 * stopped >= len(partitions) else self._scheduler.records

    def _log(self, kind: str, job: Job, text: str, error: BaseException | None = None) -> None:
        self._logger(f"{self._handler.name}: {job} {text}", error, kind=kind)


def _key_of(job: Job) -> Hashable:
    """A record that has no order counts as a key of its own."""
    return job.partition.tp, job.offset if job.key is None else job.key
