"""One partition's part in the estimate of capacity. capacity.py explains *late* and *overload*."""

from bisect import bisect_left, bisect_right
from math import exp, inf

from guardian.watch.analysis.arrivals import Arrivals
from guardian.watch.analysis.partition_progress import PartitionProgress

LATE_TOLERANCE = 0.45  # A record must have waited this much longer than usual to make a commit late.
MARKER_LAG = 1  # A transaction marker may remain after a commit. A lag this small is not a backlog.
CATCH_UP_COMMITS = 3  # After this many timely commits, a partition has caught up.
DEFAULT_COMMIT_INTERVAL = 5.0  # That of Kafka's clients.
_LONGEST_FIRST_SPAN = 10.0  # With no earlier rate, a commit that took longer may have followed a stop.
_GUESS_STEPS = 32
_MAX_LATENCY_RISE = 0.02  # Seconds a second.
INFLOW_DECAY_TIME = 10.0


class PartitionQueue:
    """The records that wait in one partition, and whether the consumer or the traffic sets its rate."""

    def __init__(self, progress: PartitionProgress, now: float, stable: int, *, rewound: bool) -> None:
        self.progress = progress
        self.readable = Arrivals()  # Of the last stable offset.
        self.readable.observe(now, stable)
        self._first_seen = -inf if rewound else now, progress.position
        self.backlog = 0
        self.empty_at = -inf  # When it last had no backlog.
        self.inflow = 0.0  # Records that arrived, with exponential decay.
        self.latency = 0.0  # The shortest recent wait. It is time in the handler, not in a queue.
        self.sampled_at = self.committed_at = now
        self.late_commits = 0  # Late commits in a row.
        self.behind = 0  # Timely commits until it has caught up. Above 0, its drain rate is its capacity.
        self.stuck = False  # It stalled although the group had nothing else to do.

    @property
    def interval(self) -> float:
        return max(self.progress.committer.interval or DEFAULT_COMMIT_INTERVAL, self.progress.usual_wait)

    def observe_arrivals(self, now: float, stable: int) -> int:
        """Return how many records have become readable."""
        new, elapsed = stable - self.readable.end, max(now - self.sampled_at, 1e-6) / INFLOW_DECAY_TIME
        decay = exp(-elapsed)
        self.inflow = self.inflow * decay + new * (1 - decay) / elapsed
        self.readable.observe(now, stable)
        self.sampled_at = now
        return new

    def age(self, now: float) -> float:
        """For how long, at least, the oldest unfinished record has been there."""
        if self.backlog <= MARKER_LAG:
            return 0.0
        oldest = self.readable.end - self.backlog + MARKER_LAG
        seen, arrived = self.readable.bounds(oldest)[1], self.readable.interpolate(oldest)
        # The two are far apart only where samples are missing.
        return max(now - (seen if arrived is None else min(seen, arrived + LATE_TOLERANCE)), 0.0)

    def left_out(self, now: float) -> bool:
        """Whether this sample shows a commit that passed over its backlog."""
        return self.progress.missed_commit(now) and self.backlog > MARKER_LAG and not self.stuck

    def observe_commit(self, now: float, previous_sample: float, max_latency: float) -> float:
        """Return for how long there had been a queue, or 0 if the commit was not late."""
        waited = self.age(previous_sample)  # The commit was made after that sample.
        busy_for = now - max(self.committed_at, self.empty_at)
        self.latency = min(waited, self.latency + _MAX_LATENCY_RISE * busy_for, max_latency)
        late = waited > self.latency * 1.25 + LATE_TOLERANCE
        self.committed_at, self.stuck = now, False
        self.late_commits = self.late_commits + 1 if late else 0
        self.behind = CATCH_UP_COMMITS if late else max(self.behind - 1, 0)
        return self.age(now) - self.latency if late else 0.0

    def capacity(self, since: float, window: float) -> tuple[float | None, float]:
        """The drain rate in an overload that began at `since`, and the seconds it covers: up to about `window`."""
        times, positions = self.progress.history()
        if not times:
            return None, 0.0
        first = max(bisect_left(times, since), bisect_right(times, times[-1] - window) - 1)
        if first >= len(times) - 1:
            return None, 0.0
        span = times[-1] - times[first]
        return (positions[-1] - positions[first]) / span, span

    def guess_capacity(self, since: float) -> float | None:
        """From the only commit in an overload: the least that explains it, as no record is done before it arrives."""
        times, positions = self.progress.history()
        if not times or times[-1] <= since:
            return None
        at, position = (times[-2], positions[-2]) if len(times) > 1 else self._first_seen
        before = self.drain_rates()[0]
        if not before and times[-1] - at > _LONGEST_FIRST_SPAN:
            return None
        rates = [before]  # A lower rate than before is taken for a stop, not a slowdown.
        for step in range(_GUESS_STEPS):
            records = (positions[-1] - position) * (1 - step / _GUESS_STEPS)
            arrived = self.readable.interpolate(int(positions[-1] - records)) or at
            rates.append(records / max(times[-1] - max(arrived, at), LATE_TOLERANCE))
        return max(rates)

    def drain_rates(self) -> tuple[float, float]:
        """The drain rate up to the second-last checkpoint, and the rate since."""
        times, positions = self.progress.history()
        if len(times) < 3:
            return 0.0, 0.0
        before = (positions[-2] - positions[0]) / (times[-2] - times[0])
        return before, (positions[-1] - positions[-2]) / (times[-1] - times[-2])
