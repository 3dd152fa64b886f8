"""Tells an outage from a bad record.

A failure spends an attempt only if other records succeeded both before and after it. While nothing
succeeds the two cannot be told apart, so Guardian holds, probes, and gives up on few records.

A success can be a record that needed no downstream. So failures to connect, of several records, are an outage
whatever succeeds meanwhile, and the first such record waits a minute to see whether others follow.
"""

import math
import re
from dataclasses import dataclass

_OPENS_AFTER = 5  # different records that fail with no success between them
_FIRST_PROBE = 0.1
_SLOWEST_PROBE = 2.0
_RECENT = 60.0
# By name, since every driver has its own: OperationalError, PoolTimeout, ConnectError and the like.
_CANNOT_CONNECT = re.compile("Connect|Operational|Interface|Timeout|Unavailable|gaierror|SSL")
_UNLESS_SUBCLASSED = ("OSError", "URLError")  # a missing file and an HTTP 404 are subclasses


@dataclass(slots=True, eq=False)
class RetryState:
    """One record's failures."""

    since: float = -math.inf
    failed: float = -math.inf
    failures: int = 0
    spent: int = 0
    suspect: bool = False  # the last failure counts, if another record then succeeds
    unconnected: bool = False  # it was a failure to connect
    error: str = ""


class Breaker:
    def __init__(self, attempts: int, give_up_after: float, *, strict: bool = False) -> None:
        """A `strict` breaker knows no outage: every failure spends an attempt."""
        self._attempts = attempts
        self._give_up_after = give_up_after
        self._strict = strict
        self.open = False
        self.next_probe = -math.inf
        self.probes = 0
        self._streak = 0
        self._streak_began = -math.inf
        self._healthy_at = -math.inf  # when the latest successful call started
        self._gave_up = -math.inf
        self._unconnected: list[RetryState] = []  # the latest few that could not connect

    def succeeded(self, started: float) -> None:
        if started > self._healthy_at:
            self._healthy_at = started
        # A call that began before the failures proves nothing about the present.
        if self._streak and started >= self._streak_began:
            self._streak = self.probes = 0
            self.open = False

    def probed(self, now: float) -> None:
        self.next_probe = now + min(_SLOWEST_PROBE, _FIRST_PROBE * 2 ** min(self.probes, 10))
        self.probes += 1

    def unproven(self) -> None:
        """A call never reached the downstream, so it was no probe."""
        self.next_probe = -math.inf

    def refused(self, now: float) -> None:
        """One more record could not be handled."""
        if not self._streak:
            self._streak_began = now
        self._streak += 1
        if self._streak == _OPENS_AFTER and not self._strict:
            self.open = True
            self.next_probe = now + _FIRST_PROBE

    def failed(self, trouble: RetryState, error: BaseException, now: float) -> bool:
        """Note a record's failure. True if it goes to dead letters now."""
        first = trouble.failures == 0
        trouble.suspect = not self.open and (first or self._healthy_at > trouble.failed)
        trouble.failed = now
        trouble.failures += 1
        trouble.unconnected = _cannot_connect(type(error))
        if trouble.unconnected:
            others = [other for other in self._unconnected if other is not trouble]
            self._unconnected = [*others, trouble][-_OPENS_AFTER:]
        if first:
            trouble.since = now
            self.refused(now)
        if trouble.failures < self._attempts:
            return False
        if self._strict or now - max(trouble.since, self._gave_up) >= self._give_up_after:
            self._gave_up = now
            return True
        return False

    def exhausted(self, trouble: RetryState) -> bool:
        """Judge the last failure, at the end of its back-off. True if it spent the last attempt."""
        company = sum(other.failed > trouble.failed - _RECENT for other in self._unconnected)
        outage = trouble.unconnected and company >= _OPENS_AFTER
        if trouble.suspect and self._healthy_at > trouble.failed and not outage:
            trouble.spent += 1
        trouble.suspect = False
        in_doubt = outage or (trouble.unconnected and trouble.failed - trouble.since < _RECENT)
        if trouble.spent < self._attempts or in_doubt:
            return False
        # It was at fault itself, and so is no sign of an outage.
        self._unconnected = [other for other in self._unconnected if other is not trouble]
        return True


def _cannot_connect(kind: type) -> bool:
    return kind.__name__ in _UNLESS_SUBCLASSED or any(
        _CANNOT_CONNECT.search(k.__name__) for k in kind.__mro__
    )
