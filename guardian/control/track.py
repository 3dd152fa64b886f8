"""One group's progress through one partition, as its commits show it.

A consumer that keeps up shows only how fast records arrive. Its capacity shows when a commit leaves behind
records that had already been waiting: such a commit is *late*. Rates run from commit to commit, so they do
not depend on how often the group commits.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from math import exp, inf

from guardian.watch.sample import Commit, Log

SLACK = 0.45  # A record must have waited this much longer than usual to make a commit late.
STRAY = 1  # A transaction's marker stays behind a commit, and is no backlog.
LATENCY_RISE = 0.02  # Seconds a second.
INFLOW_MEMORY = 10.0
HISTORY = 256
PROBATION = 3  # Timely commits, after which a partition has caught up.


class Habit:
    """How long records usually wait for a commit. One long wait is a restart; two are a habit."""

    def __init__(self) -> None:
        self.seconds = 5.0  # Kafka's default, until the group shows its own.
        self._waits: deque[float] = deque(maxlen=5)

    def add(self, wait: float) -> None:
        self._waits.append(wait)
        if len(self._waits) > 1:
            self.seconds = sorted(self._waits)[-2 if len(self._waits) > 2 else -1]


class Track:
    def __init__(self, max_age: float, log: Log, commit: Commit, now: float) -> None:
        self._max_latency = max_age / 12
        self._offset, self._done, self._stable = commit.offset, commit.offset + commit.finished, log.stable
        self._sampled = self.moved = now
        self._marks: deque[tuple[float, int]] = deque()  # When each unfinished end of the log was first seen.
        self._times, self._positions = [now], [self._done]  # Commits, and those that passed it over.
        self._latency = 0.0  # The least that records lately waited: time in a handler is not a queue.
        self._interval = Habit()  # Of commits, while this partition is being worked on.
        self.cadence = Habit()  # The same, counting the turns of other partitions.
        self.queued = 0.0  # At the last commit: for how long there had been a queue, or 0 if it was not late.
        self.streak = 0  # Late commits in a row.
        self.passed_over = -inf  # When the group last committed other partitions in place of this one.
        self.behind = 0  # Above 0, the consumer and not the traffic sets this partition's rate.
        self.stuck = False  # It stood still although the group had nothing else to do.
        self.drain = 0.0  # Records a second between the last two commits.
        self._drain_before = 0.0
        self.inflow = 0.0  # Records that arrived, fading with time.
        self.arrived = 0  # Since the previous sample.
        self.backlog = 0
        self._note(log, now)

    def follows(self, log: Log, commit: Commit) -> bool:
        """False after offsets were reset or the log was cut back."""
        return commit.offset >= self._offset and log.stable >= self._stable

    def observe(self, log: Log, commit: Commit, now: float) -> None:
        self.arrived = log.stable - self._stable
        self.inflow = self.inflow * exp((self._sampled - now) / INFLOW_MEMORY) + self.arrived
        if (done := commit.offset + commit.finished) > self._done:
            self._move(done, now)
        self._offset, self._stable, self._sampled = commit.offset, log.stable, now
        self._note(log, now)

    def age(self, now: float) -> float:
        """For how long, at least, the oldest unfinished record has been there."""
        return max(now - self._marks[0][0], 0.0) if self._marks else 0.0

    def waiting(self, now: float) -> float:
        return min(now - self.moved, self.age(now))

    @property
    def patience(self) -> float:
        """A longer wait for a commit is a silence: a restart, a rebalance or a stuck record."""
        return 2 * self.cadence.seconds + 1

    @property
    def sustained(self) -> float:
        """A drain that two commits have shown, which a skip to the end is not."""
        return min(self.drain, self._drain_before)

    def pass_over(self, now: float) -> None:
        """The group has made a late commit elsewhere. If one is due here too, this partition awaits its turn.

        Plain clients work through a fetch one partition after another, so that only the sum of their
        partitions' rates means anything. A commit of nothing keeps the terms of that sum in step.
        """
        if not self.stuck and self.waiting(now) > self._interval.seconds * 1.1 + SLACK:
            self.passed_over, self.behind = now, PROBATION
            self._record(now)

    def rate(self, since: float, window: float) -> float | None:
        """Records a second over about `window`, in a spell of work that began at `since`."""
        times, positions = self._times, self._positions
        if times[-1] <= since or len(times) < 2:
            return None
        first = max(bisect_left(times, since), bisect_right(times, times[-1] - window) - 1)
        if first < len(times) - 1:
            return (positions[-1] - positions[first]) / (times[-1] - times[first])
        # One commit gives only a generous guess, which refuses nothing without need: all of its work was
        # done in the spell, and if that is less than before, the consumer has stopped and not slowed.
        if not self._drain_before:
            return None
        work = positions[-1] - positions[-2]
        return max(work / (times[-1] - max(times[-2], since)), self._drain_before)

    def _note(self, log: Log, now: float) -> None:
        self.backlog = max(log.stable - max(self._done, log.start), 0)
        if self.backlog > STRAY and (not self._marks or log.stable > self._marks[-1][1]):
            if len(self._marks) >= HISTORY:
                self._marks = deque(list(self._marks)[::2])
            self._marks.append((now, log.stable))

    def _move(self, done: int, now: float) -> None:
        elapsed, had_to_wait = now - self.moved, self.passed_over > self.moved
        if self._marks:
            self.cadence.add(self.waiting(now))
            if not had_to_wait:
                self._interval.add(self.waiting(now))
        while self._marks and self._marks[0][1] <= done + STRAY:
            self._marks.popleft()
        self._drain_before, self.drain = self.drain, (done - self._done) / elapsed
        self._done, self.moved = done, now
        if self.stuck:  # The silence says nothing about its speed.
            self._times, self._positions, self.stuck = [], [], False
        self._record(now)

        waited = self.age(self._sampled)  # The commit was made after the previous sample.
        self._latency = min(waited, self._latency + LATENCY_RISE * elapsed, self._max_latency)
        late = waited > self._latency * 1.25 + SLACK
        self.queued = self.age(now) - self._latency if late else 0.0
        self.streak = self.streak + 1 if late else 0
        self.behind = PROBATION if late else max(self.behind - 1, 0)

    def _record(self, now: float) -> None:
        self._times.append(now)
        self._positions.append(self._done)
        if len(self._times) > HISTORY:
            del self._times[0], self._positions[0]
