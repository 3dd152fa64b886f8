"""`concurrency="auto"`: climbs while more calls at once bring more throughput, and backs off where they only wait.

Each window of calls runs at a new limit and is compared with the one before. No "best latency" is remembered,
so none goes stale when the downstream slows or recovers.
"""

import math

_START = 4
MAX_CONCURRENCY = 1000
_STEP = 1.25
_WORTHWHILE = 0.35  # throughput must grow by this part of the limit's growth
_TOLERATED_FAILURES = 0.1
_MIN_CALLS = 30
_MIN_WINDOW = 0.25


class AutoLimit:
    def __init__(self) -> None:
        self.limit = _START
        self._step = 2.0  # until the first limit that is too high
        self._previous: tuple[int, float] | None = None  # a limit and its latency
        self._begin(-math.inf)

    def observe(self, started: float, now: float, *, succeeded: bool, saturated: bool) -> None:
        """Note a call's end. It is `saturated` if the limit was what kept other calls from starting."""
        if started < self._began:
            return
        self._calls += 1
        self._successes += succeeded
        self._saturated += saturated
        self._busy += now - started
        if self._calls >= max(_MIN_CALLS, 2 * self.limit) and now - self._began >= _MIN_WINDOW:
            self._adjust()
            self._begin(now)

    def _begin(self, now: float) -> None:
        self._began = now
        self._calls = self._successes = self._saturated = 0
        self._busy = 1e-9

    def _adjust(self) -> None:
        limit, latency = self.limit, self._busy / self._calls
        previous, self._previous = self._previous, (limit, latency)
        if self._successes < self._calls * (1 - _TOLERATED_FAILURES):
            climb, self._previous = False, None
        elif self._saturated < self._calls / 2:
            self._previous = None  # the limit was not put to the test
            return
        elif previous is None or previous[0] == limit:
            climb = limit < MAX_CONCURRENCY
        else:  # throughput is limit / latency
            climb = 1 - math.log(latency / previous[1]) / math.log(limit / previous[0]) > _WORTHWHILE
        if climb:
            self.limit = min(MAX_CONCURRENCY, math.ceil(limit * self._step))
        else:
            self._step = _STEP
            self.limit = max(1, int(limit / _STEP))
