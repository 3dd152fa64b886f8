"""When one partition's records arrived, as far as the samples show. Times are monotonic."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable

_MAX_POINTS = 128
_QUIET_AFTER = 60.0  # A partition with no new record for this long is taken to be quiet.


class Arrivals:
    """Points (time, end offset), neither of which ever falls. The older the points, the further apart."""

    def __init__(self) -> None:
        self._times = array("d")
        self._ends = array("q")
        self._watched_since = 0.0
        self._first_end = 0
        self._seconds_per_record: float | None = None  # 0 on a quiet partition.
        self.backdated = False

    @property
    def end(self) -> int:
        return self._ends[-1] if self._ends else 0

    def observe(self, now: float, end: int) -> None:
        times, ends = self._times, self._ends
        if not times:
            self._watched_since, self._first_end = now, end
        if end > self._first_end:
            self._seconds_per_record = (now - self._watched_since) / (end - self._first_end)
        elif now - self._watched_since >= _QUIET_AFTER:
            self._seconds_per_record = 0.0
        if len(ends) >= 2 and ends[-2] == end:
            times[-1] = now  # While the end stays the same, two points are enough.
            return
        times.append(now)
        ends.append(end)
        if len(times) > _MAX_POINTS:
            older = slice(1, _MAX_POINTS // 2, 2)
            del times[older], ends[older]

    def backdate(self, points: Iterable[tuple[float, int]]) -> None:
        """Add what the broker's time index says of the time before the first sample."""
        for at, end in sorted(points, reverse=True):
            if at < self._times[0]:
                self._times.insert(0, at)
                self._ends.insert(0, min(end, self._ends[0]))
        self._first_end, self.backdated = self._ends[0], True

    def rate(self, window: float) -> float | None:
        """Records a second over the last `window` seconds, or over as much of them as was watched."""
        times, ends = self._times, self._ends
        since = max(times[-1] - window, self._watched_since)
        if since >= times[-1]:
            return None
        after = bisect_right(times, since)
        fraction = (since - times[after - 1]) / (times[after] - times[after - 1])
        end_then = ends[after - 1] + fraction * (ends[after] - ends[after - 1])
        return (ends[-1] - end_then) / (times[-1] - since)

    def bounds(self, offset: int) -> tuple[float | None, float]:
        """The times between which a record arrived. The first is None if it came before every point."""
        after = min(bisect_right(self._ends, offset), len(self._ends) - 1)
        return self._times[after - 1] if after else None, self._times[after]

    def interpolate(self, offset: int) -> float | None:
        """When a record arrived. None if it came before every point, or has not come."""
        return self.estimate(offset) if self._ends and self._ends[0] <= offset < self._ends[-1] else None

    def estimate(self, offset: int) -> float | None:
        """Like `interpolate`, but for a record older than every point it assumes a constant produce rate."""
        times, ends = self._times, self._ends
        if offset < self._first_end:
            # Backdated points reach back weeks, so an earlier record likely carries an event time.
            if self._seconds_per_record is None or self.backdated:
                return None
            return self._watched_since - (self._first_end - offset) * self._seconds_per_record
        after = bisect_right(ends, offset)
        if after == len(ends):
            return None
        before, since = ends[after - 1], times[after - 1]
        return since + (offset + 0.5 - before) / (ends[after] - before) * (times[after] - since)
