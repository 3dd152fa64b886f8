"""A token bucket whose waiters are served in order."""

import math

BURST_SECONDS = 1.0
MIN_BURST = 2.0  # With less, a slow producer whose records come unevenly would never reach its rate.


class Bucket:
    """Tokens are `earned - spent`, below zero while records wait or are owed for.

    A waiter's turn is a value of `earned`, so it stays right when the rate changes.
    """

    __slots__ = ("_at", "earned", "rate", "spent")

    def __init__(self) -> None:
        self.rate = math.inf
        self.earned = self.spent = self._at = 0.0

    def set_rate(self, rate: float, now: float, phase: float) -> None:
        """A first limit starts with `phase` tokens more, so that slow producers do not earn theirs in step."""
        self.tokens(now)
        if self.rate == math.inf and rate < math.inf:
            self.earned = self.spent + (rate * BURST_SECONDS + phase if rate else 0)
        self.rate = rate

    def tokens(self, now: float) -> float:
        elapsed, self._at = now - self._at, now
        if self.rate == math.inf:
            self.earned = self.spent
            return math.inf
        burst = max(self.rate * BURST_SECONDS, MIN_BURST) if self.rate else 0
        self.earned = min(self.earned + self.rate * elapsed, self.spent + burst)
        return self.earned - self.spent

    def wait(self, turn: float, now: float) -> float:
        """Seconds until `earned` reaches `turn`, at the present rate."""
        if self.tokens(now) == math.inf or self.earned >= turn - 1e-6:
            return 0.0
        return (turn - self.earned) / self.rate if self.rate else math.inf
