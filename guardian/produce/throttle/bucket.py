"""A token bucket whose waiters are served in order."""

import math
from typing import NamedTuple

BURST_SECONDS = 1.0
MIN_BURST = 2.0  # With fewer tokens, a slow producer with irregular traffic would never reach its rate.


class BucketSize(NamedTuple):
    rate: float  # Tokens a second.
    depth: float  # Tokens that it holds.

    @classmethod
    def for_limit(cls, rate: float) -> "BucketSize":
        return cls(rate, rate * BURST_SECONDS)

    def within(self, other: "BucketSize") -> "BucketSize":
        return BucketSize(min(self.rate, other.rate), min(self.depth, other.depth))


UNLIMITED = BucketSize(math.inf, math.inf)


class TokenBucket:
    """The balance is `earned - spent`. It is negative while callers wait, or after a batch has overdrawn it.

    A caller waits until `earned` reaches its threshold, not until a time, so the rate may change meanwhile.
    """

    def __init__(self) -> None:
        self.rate, self.depth = UNLIMITED
        self.earned = self.spent = self._refilled_at = 0.0

    def resize(self, size: BucketSize, now: float, extra_tokens: float) -> None:
        """A bucket that had no limit starts with its depth in tokens, plus `extra_tokens`."""
        self.tokens(now)
        if self.rate == math.inf and size.rate < math.inf:
            self.earned = self.spent + (size.depth + extra_tokens if size.rate else 0)
        self.rate, self.depth = size

    def tokens(self, now: float) -> float:
        """Refill the bucket, and return its balance."""
        elapsed, self._refilled_at = now - self._refilled_at, now
        if self.rate == math.inf:
            self.earned = self.spent
            return math.inf
        burst = max(self.depth, MIN_BURST) if self.rate else 0
        self.earned = min(self.earned + self.rate * elapsed, self.spent + burst)
        return self.earned - self.spent

    def seconds_until(self, threshold: float, now: float) -> float:
        """Seconds until `earned` reaches `threshold`, at the current rate."""
        if self.tokens(now) == math.inf or self.earned >= threshold - 1e-6:
            return 0.0
        return (threshold - self.earned) / self.rate if self.rate else math.inf
