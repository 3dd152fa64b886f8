"""Spares a downstream that is failing: a circuit breaker for all calls, and a budget for retries."""

import math

_OPENS_AFTER = 5  # Calls on different records that find the downstream away, with no success between them.
_FIRST_PROBE_DELAY = 0.1
_MAX_PROBE_DELAY = 2.0
_RETRY_INTERVAL = 0.2
_EXTRA_PER_RESULT = 5
_EXTRA_LIFETIME = 1.0


class Breaker:
    """While it is open, one call at a time probes the downstream."""

    def __init__(self, max_delay: float) -> None:
        self._max_delay = min(max_delay, _MAX_PROBE_DELAY)
        self.open = False
        self.next_probe = -math.inf
        self.probes = 0
        self.failures_in_a_row = 0
        self._failing_since = -math.inf

    def succeeded(self, started: float) -> None:
        # A call that began before the failures proves nothing about the present.
        if started >= self._failing_since:
            self.failures_in_a_row = self.probes = 0
            self.open = False

    def failed(self, now: float) -> None:
        if not self.failures_in_a_row:
            self._failing_since = now
        self.failures_in_a_row += 1
        if self.failures_in_a_row == _OPENS_AFTER:
            self.open = True
            self.probe_again()

    def probed(self, now: float) -> None:
        self.next_probe = now + min(self._max_delay, _FIRST_PROBE_DELAY * 2 ** min(self.probes, 10))
        self.probes += 1

    def probe_again(self) -> None:
        """The next probe need not wait, as after a call that said nothing about the downstream."""
        self.next_probe = -math.inf


class RetryBudget:
    """Limits the retries that spend no attempt, and so could go on for ever, to five a second.

    Each that succeeds or spends an attempt after all allows five more at once, so a recovery takes few rounds.
    """

    def __init__(self, max_delay: float) -> None:
        self._interval = min(max_delay, _RETRY_INTERVAL)
        self._next_retry = -math.inf
        self._extra = 0  # Retries that may start at once, beyond the five a second.
        self._extra_ends = -math.inf

    def earn(self, now: float) -> None:
        self._extra = (self._extra if now < self._extra_ends else 0) + _EXTRA_PER_RESULT
        self._extra_ends = now + _EXTRA_LIFETIME

    def take_extra(self, now: float) -> bool:
        if available := self._extra > 0 and now < self._extra_ends:
            self._extra -= 1
        return available

    def take_probe(self, now: float) -> bool:
        if available := now >= self._next_retry:
            self._next_retry = now + self._interval
        return available
