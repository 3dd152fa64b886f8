"""Says which error holds a handler's records, since when, and what to do about it."""

import logging
import math
import time
from datetime import UTC, datetime
from typing import NamedTuple

from guardian.consume import log
from guardian.consume.failures.dead_letter_tasks import DeadLetterTasks
from guardian.consume.failures.policy import FailurePolicy
from guardian.consume.processing.scheduler import Job
from guardian.text import printable

_REPORTED_AFTER = 10.0
_STUCK_AFTER = 20.0
_LOG_INTERVAL = 60.0


class Hold(NamedTuple):
    fault: str
    error_class: str
    error: str
    record: str  # The one that has been held longest.
    records: int
    seconds: float
    stuck: bool  # Waiting will not end it.
    advice: str

    @property
    def since(self) -> str:
        return datetime.fromtimestamp(time.time() - self.seconds, UTC).isoformat(timespec="seconds")


class HoldMonitor:
    def __init__(self, name: str, policy: FailurePolicy[Job], dead_letters: DeadLetterTasks) -> None:
        self._name = name
        self._policy = policy
        self._dead_letters = dead_letters
        self._logged_at = -math.inf
        self.hold: Hold | None = None

    def update(self, now: float) -> None:
        before, hold = self.hold, self._refused_letters(now) or self._failing_records(now)
        self.hold = hold
        if hold and (now - self._logged_at >= _LOG_INTERVAL or (hold.stuck and before and not before.stuck)):
            self._logged_at = now
            state, level = ("stuck", logging.ERROR) if hold.stuck else ("holding", logging.WARNING)
            what = f"{hold.records:,} records, from {hold.record}" if hold.records > 1 else hold.record
            line = f"{self._name}: {state} since {hold.since} ({what}): {hold.error}. {hold.advice}"
            log.log(level, "%s", printable(line))
        elif before and not hold:
            log.info("%s: no longer holding, after %.0f s", self._name, before.seconds)

    def _refused_letters(self, now: float) -> Hold | None:
        refused = self._dead_letters.refused
        job, (since, why) = next(iter(refused.items()), (None, (now, "")))
        if now - since < _REPORTED_AFTER:
            return None
        advice = "Let Kafka accept the dead letter; it is tried again by itself."
        return Hold("dead letter", "GuardianError", why, str(job), len(refused), now - since, False, advice)

    def _failing_records(self, now: float) -> Hold | None:
        policy = self._policy
        job, oldest = next(((j, r) for j, r in policy.failing.items() if not r.spends), (None, None))
        if (
            not oldest
            or (seconds := now - min(oldest.first_failed_at, policy.expiring_since)) < _REPORTED_AFTER
        ):
            return None
        retry = policy.latest_held or oldest  # The oldest may not have been tried for a long time.
        failure, stuck = retry.failure, False
        if failure.fault == "downstream":
            advice = "Bring the downstream back; work resumes by itself."
        elif (left := policy.gives_up_at(retry) - now) < math.inf:
            advice = f"If it goes on failing, it becomes a dead letter in about {max(0, left):.0f} s."
        else:
            stuck = min(seconds, now - policy.succeeded_at) >= _STUCK_AFTER
            advice = (
                "Too few records succeed to blame these. Fix the downstream or roll back the handler; "
                f"if the records are bad, add `--dead-letter-on {failure.name}` to `guardian run`."
            )
        return Hold(
            failure.fault, failure.name, failure.text, str(job), len(policy.failing), seconds, stuck, advice
        )
