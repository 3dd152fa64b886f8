"""Admission for one topic at one priority. It does no I/O, and takes the time as an argument."""

import math
from dataclasses import dataclass

from guardian.produce.throttle.bucket import BucketSize, TokenBucket
from guardian.wire.signals import DemandCounts

MAX_PERMITS = 512


@dataclass(slots=True)
class Waiter:
    """A caller that waits for tokens for `count` records."""

    threshold: float  # It is admitted when the enforced bucket's `earned` reaches this.
    count: int
    counted_until: float  # Its wait up to this time is already in `RateLimiter.waited`.


class RateLimiter:
    """Two token buckets: `enforced` delays or refuses records, and `observed` only counts `would_refuse`.

    The caller must hold a lock for every method. Only `permits.pop()`, which is atomic, needs no lock.

    A permit is a token taken in advance and already counted as admitted, so that most records need neither
    the lock nor the clock.
    """

    def __init__(self) -> None:
        self.enforced, self.observed = TokenBucket(), TokenBucket()
        self.permits: list[None] = []
        self.admitted = self.refused = self.would_refuse = self.waiting = 0
        self.waited = 0.0

    def resize(self, enforced: BucketSize, observed: BucketSize, now: float, extra_tokens: float) -> None:
        for bucket, size in (self.enforced, enforced), (self.observed, observed):
            if size != (bucket.rate, bucket.depth):
                self.return_permits()
                bucket.resize(size, now, extra_tokens)

    def try_admit(self, count: int, now: float) -> bool:
        """Admit all `count` records if there is a token for the first. The rest may overdraw the bucket."""
        if self.enforced.seconds_until(self.enforced.spent + 1, now):
            return False
        self.charge(count, now)
        return True

    def issue_permits(self, now: float) -> None:
        """If no permits are left, convert a quarter of the available tokens into permits."""
        available = min(self.enforced.tokens(now), self.observed.tokens(now), 4 * MAX_PERMITS)
        if available >= 4 and not self.permits:
            count = int(available / 4)
            self.charge(count, now)
            self.permits += [None] * count

    def return_permits(self) -> None:
        """Convert unused permits back into tokens."""
        unused = 0
        try:
            while True:  # One by one, since other threads may be taking them too.
                self.permits.pop()
                unused += 1
        except IndexError:
            self._refund(unused)

    def charge(self, count: int, now: float) -> None:
        """Count records as admitted, regardless of the budget. A negative count refunds them."""
        if count < 0:
            self._refund(-count)
        else:
            self.enforced.tokens(now)
            self.enforced.spent += count
            self._admit(count, now)

    def add_waiter(self, count: int, now: float) -> Waiter:
        waiter = Waiter(self.enforced.spent + 1, count, now)
        self.enforced.spent += count
        self.waiting += 1
        return waiter

    def poll_waiter(self, waiter: Waiter, now: float) -> float:
        """Return the seconds left to wait. At 0 the records are admitted; otherwise poll again, or cancel."""
        self.waited += now - waiter.counted_until
        waiter.counted_until = now
        remaining = self.enforced.seconds_until(waiter.threshold, now)
        if not remaining:
            self.waiting -= 1
            self._admit(waiter.count, now)
        return remaining

    def cancel_waiter(self, waiter: Waiter) -> None:
        """Remove a waiter, and count its records as refused."""
        self.waiting -= 1
        if waiter.threshold + waiter.count - 1 >= self.enforced.spent - 1e-6:
            self.enforced.spent -= waiter.count  # It is the last waiter, so undo `add_waiter`.
        else:
            self.enforced.earned += waiter.count  # Give its tokens to the waiters behind it.
        self.refused += waiter.count

    def take_counts(self) -> DemandCounts | None:
        """Return and reset the counts since the last call. None if there was no activity."""
        self.return_permits()
        # Negative after a refund of records that were already reported. That is carried to the next report.
        admitted = max(self.admitted, 0)
        if not (admitted or self.refused or self.waited or self.waiting):
            return None
        counts = DemandCounts(
            admitted=admitted, refused=self.refused, would_refuse=self.would_refuse, waited=self.waited
        )
        self.admitted -= admitted
        self.refused = self.would_refuse = 0
        self.waited = 0.0
        return counts

    def _admit(self, count: int, now: float) -> None:
        self.admitted += count
        within_budget = math.floor(min(count, self.observed.tokens(now)))
        self.observed.spent += within_budget
        self.would_refuse += count - within_budget

    def _refund(self, count: int) -> None:
        self.admitted -= count
        self.enforced.earned += count
        self.observed.earned += count
