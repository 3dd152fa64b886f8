"""Decides which failures spend an attempt, and so which records become dead letters. It does no I/O.

An error that blames the downstream never spends one. Any other does only on evidence that the handler works for
other records: little if the error blames the record, and much if it is unknown. The evidence is judged when a try
starts, so a try that began during an outage is never judged by the recovery.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from guardian.consume.failures.bursts import BurstDetector
from guardian.consume.failures.diagnosis import Failure
from guardian.consume.failures.suspect_keys import SuspectKeys

Item = TypeVar("Item", bound=Hashable)

FEW = 3  # So many records may fail in a row, or at once, and still be taken for bad ones.
_RETRY_WEIGHT = 0.2  # Of a success on a retry: a downstream that fails at random gives many of those.


@dataclass(slots=True, eq=False)
class RetryState:
    """One record's failures."""

    key: Hashable
    failure: Failure  # The latest.
    first_failed_at: float
    failed_at: float
    failures: int = 0
    # These start again when the kind of fault changes.
    since: float = -math.inf
    successes_before: float = 0.0
    tries: int = 0
    spent: int = 0
    spends: bool = False  # Whether the latest try spends an attempt if it fails.
    times_out: bool = False  # Whether it began after `give_up_after`.
    budgeted: bool = False  # Whether that try had to wait for the retry budget.
    given_up: bool = False


class FailurePolicy(Generic[Item]):
    def __init__(
        self,
        attempts: int,
        give_up_after: float,
        key_of: Callable[[Item], Hashable],
        untried: Callable[[], float],
        *,
        strict: bool = False,
    ) -> None:
        """`untried` says how many records may be waiting behind failed ones. If `strict`, it asks for no evidence."""
        self._attempts = attempts
        self._give_up_after = give_up_after
        self._key_of = key_of
        self._untried = untried
        self._strict = strict
        self.failing: dict[Item, RetryState] = {}  # Oldest first.
        self.succeeded_at = -math.inf  # When the latest successful call started.
        # The first failure of the records that have expired since the last success.
        self.expiring_since = math.inf
        self._latest_held: Item | None = None
        self._burst = BurstDetector()
        self._suspects = SuspectKeys(enough=FEW + 1)
        self._successes = 0.0
        self._outdated = 0.0  # Successes up to this count are no longer evidence.
        # Since the last record began to fail, one with an unknown error has recovered.
        self._recovering = False
        self._in_a_row = 0  # Records that have begun to fail since the last success.
        self._timed_one_out = False  # By `give_up_after`, since the last success.

    @property
    def latest_held(self) -> RetryState | None:
        """The record that last failed a retry without spending an attempt, if it is still failing."""
        return None if self._latest_held is None else self.failing.get(self._latest_held)

    @property
    def needs_successes(self) -> bool:
        return bool(self.failing or self._suspects)

    def succeeded(self, items: Iterable[Item], started: float) -> None:
        for item in items:
            self._burst.succeeded(key := self._key_of(item))
            self._suspects.succeeded(key)
            if retry := self._remove(item):
                self._recovering |= retry.failure.fault == "unknown" and retry.tries > 1
            self._successes += _RETRY_WEIGHT if retry else 1
        if started > self.succeeded_at:
            self.succeeded_at = started
        self._in_a_row, self._timed_one_out, self.expiring_since = 0, False, math.inf

    def failed(self, item: Item, failure: Failure, now: float) -> RetryState:
        """Note a failure. If the result is `given_up`, the record goes to dead letters."""
        retry = self.failing.setdefault(item, RetryState(self._key_of(item), failure, now, now))
        changed = not retry.failures or failure.fault != retry.failure.fault
        if not retry.failures and failure.fault != "never retry":
            self._in_a_row += 1
            outage = self._burst.began_to_fail(retry.key) and self._failed_together()
            if outage or self._recovering:  # A recovery may have been a short one.
                self._recovering, self._outdated = False, self._successes
        retry.failure, retry.failed_at = failure, now
        retry.failures += 1
        if changed:
            retry.since, retry.successes_before, retry.tries, retry.spent = now, self._successes, 0, 0
            retry.spends = self.would_spend(retry)
        retry.tries += 1
        retry.spent += retry.spends
        # Evidence takes time to come, so the first tries count if the last of them does.
        exhausted = retry.spends and self._attempts in (retry.tries, retry.spent)
        timed_out = retry.times_out and retry.tries >= self._attempts and now >= self.gives_up_at(retry)
        self._timed_one_out |= timed_out
        if failure.fault == "never retry" or exhausted or timed_out:
            retry.given_up = True
            self._burst.succeeded(retry.key)  # So that a key's run of bad records is no new outage.
            if failure.fault == "unknown":
                self._suspects.add(retry.key)
            self._remove(item)
        elif retry.failures > 1 and not retry.spends:
            self._latest_held = item
        return retry

    def starting(self, retry: RetryState, now: float) -> None:
        retry.spends, retry.times_out = self.would_spend(retry), now >= self.gives_up_at(retry)

    def would_spend(self, retry: RetryState) -> bool:
        """Whether a try that starts now spends an attempt if it fails in the same way."""
        match retry.failure.fault:
            case "downstream":
                return False
            case "record" if not self._strict:
                return self.succeeded_at > retry.since or self._in_a_row <= FEW
            case "unknown" if not self._strict:
                successes = self._successes - max(retry.successes_before, self._outdated)
                if self._suspects.keys_worked(retry.key) <= len(self.failing) <= FEW:
                    return False
                # The records behind failed keys are never tried, so an outage can hide behind the few keys
                # that need no downstream. Where the failures came together, those records count too.
                return successes >= 2 * len(self.failing) + 2 and (
                    successes >= self._untried() or not self._failed_together()
                )
        return True

    def gives_up_at(self, retry: RetryState) -> float:
        """When a record with an unknown error is given up for lack of other records to judge it by."""
        alone = retry.failure.fault == "unknown" and len(self.failing) <= FEW and not self._timed_one_out
        return retry.since + self._give_up_after if alone else math.inf

    def expired(self, item: Item) -> None:
        if retry := self._remove(item):
            self.expiring_since = min(self.expiring_since, retry.first_failed_at)

    def revoke(self, items: Iterable[Item]) -> None:
        """Forget records that have left. The rest need new evidence, since theirs included the same partitions."""
        for item in items:
            self._remove(item)
            self._outdated = self._successes

    def _remove(self, item: Item) -> RetryState | None:
        if retry := self.failing.pop(item, None):
            self._burst.stopped_failing()
        return retry

    def _failed_together(self) -> bool:
        return FEW < len(self.failing) < 2 * self._burst.size
