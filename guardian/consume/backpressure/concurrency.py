"""`concurrency="auto"`: keeps a little more in flight than the downstream can work on at once.

By Little's law that size is the best throughput times the lowest latency. Both come from the last few windows of
calls, so they follow a downstream that slows and recovers. One window in six runs below the size, which shows
the latency with no queue.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

_INITIAL_LIMIT = 4
MAX_CONCURRENCY = 1000
_CYCLE = 6  # Windows.
_STEADY_GAIN = 1.5  # The usual limit, as a multiple of the size.
_PROBE_GAIN = 0.75  # The limit in the one window that runs below the size.
_GROWTH_GAIN = 2.0  # While more calls have added no latency.
_UNCHANGED = 0.9  # A change of less than a tenth counts as none.
_SLOWDOWN = 0.6  # Throughput this far below what was expected means that the downstream has changed.
_TOLERATED_FAILURES = 0.1
_FEWEST_CALLS, _MOST_CALLS = 10, 100
_PRECISION = 0.08  # Of a window's mean latency.
_MIN_WINDOW = 0.1


class _Window(NamedTuple):
    latency: float
    throughput: float


class AutoLimit:
    def __init__(self) -> None:
        self.limit = _INITIAL_LIMIT
        self._windows: deque[_Window] = deque(maxlen=_CYCLE)
        self._until_probe = _CYCLE
        self._begin(-math.inf)

    def observe(self, started: float, now: float, *, succeeded: bool, saturated: bool) -> None:
        """Note a call's end. It is `saturated` if the limit was what kept other calls from starting."""
        if started < self._began:
            return
        self._seen += 1
        # Skip the first round of calls: they met the old limit's queue, and the fast ones end first.
        if self._seen <= self.limit:
            return
        self._calls += 1
        self._successes += succeeded
        self._saturated += saturated
        self._busy += now - started
        self._squares += (now - started) ** 2
        if self._calls >= max(_FEWEST_CALLS, self.limit / 2) and now - self._began >= _MIN_WINDOW:
            variance = self._squares * self._calls / self._busy**2 - 1  # Relative to the mean.
            if self._calls >= min(_MOST_CALLS, variance / _PRECISION**2):
                self.limit = max(1, min(MAX_CONCURRENCY, round(self._next_limit())))
                self._begin(now)

    def _begin(self, now: float) -> None:
        self._began = now
        self._seen = self._calls = self._successes = self._saturated = 0
        self._busy = self._squares = 1e-9

    def _next_limit(self) -> float:
        limit, windows = self.limit, self._windows
        # A downstream that refuses calls answers fast, so its overload shows in failures and not in latency.
        if self._successes < self._calls * (1 - _TOLERATED_FAILURES):
            windows.clear()
            return limit * max(0.5, _PROBE_GAIN * self._successes / self._calls)
        if self._saturated < self._calls / 2:  # There was too little work to reach the limit.
            return limit
        latency = self._busy / self._calls
        window = _Window(latency, limit / latency)
        if windows:
            expected = min(median(w.throughput for w in windows), limit / median(w.latency for w in windows))
            if window.throughput < _SLOWDOWN * expected:
                windows.clear()
                return limit * window.throughput / expected
        windows.append(window)
        best, lowest = max(w.throughput for w in windows), min(w.latency for w in windows)
        if not self._until_probe and window.throughput > _UNCHANGED * best and limit > 1:
            return int(limit * _PROBE_GAIN)  # Throughput did not fall, so go lower still.
        self._until_probe = (self._until_probe - 1) % _CYCLE
        if window.throughput == best and latency * _UNCHANGED < lowest:
            self._until_probe = max(self._until_probe, 1)
            return limit * _GROWTH_GAIN
        return best * lowest * (_STEADY_GAIN if self._until_probe else _PROBE_GAIN)
