"""One group's progress through one partition, and what that proves about its capacity.

A consumer that keeps up shows only how fast records arrive. Its capacity shows when a commit leaves behind
records that had already been waiting: such a commit is *late*. Rates run from commit to commit, so they do
not depend on how often the group commits.
"""

from collections import deque
from math import exp

from guardian.watch.sample import Commit, Log

SLACK = 0.2  # A record must have waited this much longer than usual to make a commit late.
STRAY = 1  # A transaction's marker stays behind a commit, and is no backlog.
FIRST_CADENCE = 5.0  # Kafka's default interval between commits, assumed until the group shows its own.
LATENCY_RISE = 0.02  # Seconds a second.
INFLOW_MEMORY = 10.0
MAX_MARKS = 256


class Track:
    def __init__(self, max_age: float, log: Log, commit: Commit, now: float) -> None:
        self._window = min(max(max_age / 6, 2.0), 30.0)
        self._max_latency = max_age / 8
        self._offset, self._done, self._stable = commit.offset, commit.offset + commit.finished, log.stable
        self._sampled = self.moved = now
        self._marks: deque[tuple[float, int]] = deque()  # When each unfinished end of the log was first seen.
        self._late: deque[tuple[float, int]] = deque()  # The present run of late commits.
        self._gaps: deque[float] = deque(maxlen=5)
        self._latency = 0.0  # The least that records lately waited: time in a handler is not a queue.
        self.cadence = FIRST_CADENCE  # How long records usually wait for a commit.
        self.capacity: float | None = None  # Records a second, while the commits are late.
        self.drain = 0.0  # Records a second between the last two commits.
        self.inflow = 0.0  # Records that arrived, fading with time.
        self.arrived = 0  # Since the previous sample.
        self.backlog = 0
        self._note(log, now)

    def follows(self, log: Log, commit: Commit) -> bool:
        """False after offsets were reset or the log was cut back."""
        return commit.offset >= self._offset and log.stable >= self._stable

    def observe(self, log: Log, commit: Commit, now: float) -> bool:
        """Returns whether the group has moved."""
        self.arrived = log.stable - self._stable
        self.inflow = self.inflow * exp((self._sampled - now) / INFLOW_MEMORY) + self.arrived
        done = commit.offset + commit.finished
        moved = done > self._done
        if moved:
            self._move(done, now)
        self._offset, self._stable, self._sampled = commit.offset, log.stable, now
        self._note(log, now)
        return moved

    def age(self, now: float) -> float:
        """For how long, at least, the oldest unfinished record has been there."""
        return now - self._marks[0][0] if self._marks else 0.0

    @property
    def patience(self) -> float:
        """A longer wait for a commit is a silence: a restart, a rebalance or a stuck record."""
        return 2 * self.cadence + 1

    def stuck(self, now: float) -> bool:
        return min(now - self.moved, self.age(now)) > self.patience

    def _note(self, log: Log, now: float) -> None:
        self.backlog = max(log.stable - max(self._done, log.start), 0)
        if self.backlog > STRAY and (not self._marks or log.stable > self._marks[-1][1]):
            if len(self._marks) >= MAX_MARKS:
                self._marks = deque(list(self._marks)[::2])
            self._marks.append((now, log.stable))

    def _move(self, done: int, now: float) -> None:
        interval, drained, resumed = now - self.moved, done - self._done, self.stuck(now)
        if self._marks:
            self._gaps.append(min(interval, self.age(now)))
            if len(self._gaps) > 1:
                self.cadence = sorted(self._gaps)[-2]  # One long gap is a restart; two are a habit.
        while self._marks and self._marks[0][1] <= done + STRAY:
            self._marks.popleft()
        self._done, self.moved, self.drain = done, now, drained / interval

        waited = max(self.age(self._sampled), 0.0)  # The commit was made after the previous sample.
        self._latency = min(waited, self._latency + LATENCY_RISE * interval, self._max_latency)
        late = waited > self._latency + SLACK
        if resumed or not late:
            self._late.clear()
            self.capacity = None
        if not late:
            return
        self._late.append((now, done))
        while len(self._late) > 2 and self._late[1][0] <= now - self._window:
            self._late.popleft()
        since, before = self._late[0]
        if since < now:
            self.capacity = (done - before) / (now - since)
        elif not resumed:
            # It was busy for at least as long as the record left behind has queued. This errs on the high
            # side, which refuses nothing without need.
            self.capacity = drained / min(interval, self.age(now) - self._latency)
