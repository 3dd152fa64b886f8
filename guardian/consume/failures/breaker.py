"""A circuit breaker, which tells an outage from a bad record.

A failure spends an attempt only if other records succeeded both before and after it. While nothing succeeds
the two cannot be told apart, so the breaker opens: single records probe the downstream, and few are given up.

A success can be a record that needed no downstream. So connection errors on several records are an outage
whatever succeeds meanwhile, and the first such record waits a minute to see whether others follow.
"""

import math
import re
from dataclasses import dataclass

_OPENS_AFTER = 5  # Different records that fail with no success between them.
_FIRST_PROBE_DELAY = 0.1
_MAX_PROBE_DELAY = 2.0
_CONNECTION_ERROR_WINDOW = 60.0
# By name, since every driver has its own: OperationalError, PoolTimeout, ConnectError and the like.
_CONNECTION_ERROR = re.compile("Connect|Operational|Interface|Timeout|Unavailable|gaierror|SSL")
_UNLESS_SUBCLASSED = ("OSError", "URLError")  # A missing file and an HTTP 404 are subclasses of these.


@dataclass(slots=True, eq=False)
class RetryState:
    """One record's failures."""

    first_failed_at: float = -math.inf
    failed_at: float = -math.inf
    failures: int = 0
    attempts_spent: int = 0
    may_count: bool = False  # The last failure spends an attempt if another record then succeeds.
    connection_error: bool = False  # The last failure was one.
    error: str = ""


class Breaker:
    def __init__(self, attempts: int, give_up_after: float, *, strict: bool = False) -> None:
        """A `strict` breaker never opens, and every failure spends an attempt."""
        self._attempts = attempts
        self._give_up_after = give_up_after
        self._strict = strict
        self.open = False
        self.next_probe = -math.inf
        self.probes = 0
        self._failures_in_a_row = 0
        self._failing_since = -math.inf
        self._healthy_at = -math.inf  # When the latest successful call started.
        self._gave_up_at = -math.inf
        self._connection_errors: list[RetryState] = []  # The latest few records that had one.

    def succeeded(self, started: float) -> None:
        if started > self._healthy_at:
            self._healthy_at = started
        # A call that began before the failures proves nothing about the present.
        if self._failures_in_a_row and started >= self._failing_since:
            self._failures_in_a_row = self.probes = 0
            self.open = False

    def probed(self, now: float) -> None:
        self.next_probe = now + min(_MAX_PROBE_DELAY, _FIRST_PROBE_DELAY * 2 ** min(self.probes, 10))
        self.probes += 1

    def probe_again(self) -> None:
        """A call said nothing about the downstream, so the next probe need not wait."""
        self.next_probe = -math.inf

    def count_failure(self, now: float) -> None:
        """One more record could not be handled."""
        if not self._failures_in_a_row:
            self._failing_since = now
        self._failures_in_a_row += 1
        if self._failures_in_a_row == _OPENS_AFTER and not self._strict:
            self.open = True
            self.next_probe = now + _FIRST_PROBE_DELAY

    def failed(self, retry: RetryState, error: BaseException, now: float) -> bool:
        """Note a record's failure. True if it goes to dead letters now."""
        first = retry.failures == 0
        retry.may_count = not self.open and (first or self._healthy_at > retry.failed_at)
        retry.failed_at = now
        retry.failures += 1
        retry.connection_error = _is_connection_error(type(error))
        if retry.connection_error:
            others = [other for other in self._connection_errors if other is not retry]
            self._connection_errors = [*others, retry][-_OPENS_AFTER:]
        if first:
            retry.first_failed_at = now
            self.count_failure(now)
        if retry.failures < self._attempts:
            return False
        if self._strict or now - max(retry.first_failed_at, self._gave_up_at) >= self._give_up_after:
            self._gave_up_at = now
            return True
        return False

    def exhausted(self, retry: RetryState) -> bool:
        """Judge the last failure, at the end of its back-off. True if it spent the last attempt."""
        window_start = retry.failed_at - _CONNECTION_ERROR_WINDOW
        recent = sum(other.failed_at > window_start for other in self._connection_errors)
        outage = retry.connection_error and recent >= _OPENS_AFTER
        if retry.may_count and self._healthy_at > retry.failed_at and not outage:
            retry.attempts_spent += 1
        retry.may_count = False
        may_be_outage = outage or (retry.connection_error and retry.first_failed_at > window_start)
        if retry.attempts_spent < self._attempts or may_be_outage:
            return False
        # The record itself was at fault, and so is no sign of an outage.
        self._connection_errors = [other for other in self._connection_errors if other is not retry]
        return True


def _is_connection_error(kind: type) -> bool:
    names = [each.__name__ for each in kind.__mro__]
    return names[0] in _UNLESS_SUBCLASSED or any(map(_CONNECTION_ERROR.search, names))
