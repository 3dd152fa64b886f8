"""A token bucket whose waiters are served in order."""

import math

BURST_SECONDS = 1.0
MIN_BURST = 2.0  # With fewer tokens, a slow producer with irregular traffic would never reach its rate.


class TokenBucket:
    """The balance is `earned - spent`. It is negative while callers wait, or after a batch has overdrawn it.

    A caller waits until `earned` reaches its threshold, not until a time, so the rate may change meanwhile.
    """

    def __init__(self) -> None:
        self.rate = math.inf
        self.earned = self.spent = self._refilled_at = 0.0

    def set_rate(self, rate: float, now: float, extra_tokens: float) -> None:
        """A bucket that had no limit starts with one burst of tokens, plus `extra_tokens`."""
        self.tokens(now)
        if self.rate == math.inf and rate < math.inf:
            self.earned = self.spent + (rate * BURST_SECONDS + extra_tokens if rate else 0)
        self.rate = rate

    def tokens(self, now: float) -> float:
        """Refill the bucket, and return its balance."""
        elapsed, self._refilled_at = now - self._refilled_at, now
        if self.rate == math.inf:
            self.earned = self.spent
            return math.inf
        burst = max(self.rate * BURST_SECONDS, MIN_BURST) if self.rate else 0
        self.earned = min(self.earned + self.rate * elapsed, self.spent + burst)
        return self.earned - self.spent

    def seconds_until(self, threshold: float, now: float) -> float:
        """Seconds until `earned` reaches `threshold`, at the current rate."""
        if self.tokens(now) == math.inf or self.earned >= threshold - 1e-6:
            return 0.0
        return (threshold - self.earned) / self.rate if self.rate else math.inf
