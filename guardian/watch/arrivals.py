"""When one partition's records arrived, as far as the samples show. Times are monotonic."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable

_MOST_POINTS = 128
_LONG_WATCH = 60.0


class Arrivals:
    """Points (time, end offset), both never falling. The older the points, the further apart."""

    def __init__(self) -> None:
        self._times = array("d")
        self._ends = array("q")
        self._watched_since = 0.0
        self.backdated = False

    @property
    def end(self) -> int:
        return self._ends[-1] if self._ends else 0

    def observe(self, now: float, end: int) -> None:
        times, ends = self._times, self._ends
        if not times:
            self._watched_since = now
        if len(ends) >= 2 and ends[-2] == end:
            times[-1] = now
            return
        times.append(now)
        ends.append(end)
        if len(times) > _MOST_POINTS:
            older = slice(1, _MOST_POINTS // 2, 2)
            del times[older], ends[older]

    def backdate(self, points: Iterable[tuple[float, int]]) -> None:
        """Add what the broker's time index says of the time before the first sample."""
        for at, end in sorted(points, reverse=True):
            if at < self._times[0]:
                self._times.insert(0, at)
                self._ends.insert(0, min(end, self._ends[0]))
        self.backdated = True

    def rate(self, window: float) -> float | None:
        """Records a second over the last `window` seconds, or over as much of them as was watched."""
        times, ends = self._times, self._ends
        since = max(times[-1] - window, self._watched_since)
        if since >= times[-1]:
            return None
        after = bisect_right(times, since)
        part = (since - times[after - 1]) / (times[after] - times[after - 1])
        then = ends[after - 1] + part * (ends[after] - ends[after - 1])
        return (ends[-1] - then) / (times[-1] - since)

    def bounds(self, offset: int) -> tuple[float | None, float]:
        """The times between which a record arrived. The first is None if it came before every point."""
        after = min(bisect_right(self._ends, offset), len(self._ends) - 1)
        return self._times[after - 1] if after else None, self._times[after]

    def interpolate(self, offset: int) -> float | None:
        times, ends = self._times, self._ends
        after = bisect_right(ends, offset)
        if not 0 < after < len(ends):
            return None
        part = (offset + 0.5 - ends[after - 1]) / (ends[after] - ends[after - 1])
        return times[after - 1] + part * (times[after] - times[after - 1])

    def extrapolate(self, offset: int) -> float | None:
        """Guess for a record older than every point, supposing that the rate was the same before."""
        times, ends = self._times, self._ends
        span = times[-1] - times[0]
        if self.backdated:  # The index reaches back weeks; what it puts earlier is likely event time.
            return None
        if ends[-1] > ends[0]:
            return times[0] - (ends[0] - offset) * span / (ends[-1] - ends[0])
        return times[0] if span >= _LONG_WATCH else None
