"""When a group's drain rate on a topic is its capacity, and the loads that the law acts on.

Commit intervals, drain rates and stalls are those of `GroupProgress`, as in the verdicts. This adds what only
the throttle needs. A consumer that keeps up shows only how fast records arrive. Its capacity shows when a
commit leaves behind records that had already been waiting: such a commit is *late*, and a run of them is an
*overload*.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import exp, inf, sqrt

from guardian.control.rules import Rule
from guardian.kafka.admin.members import Member
from guardian.watch.analysis.arrivals import Arrivals
from guardian.watch.analysis.backlog import Backlog
from guardian.watch.analysis.progress import FIRST_PATIENCE, GroupProgress, PartitionProgress
from guardian.watch.readings import PartitionReading, TopicReading
from guardian.watch.sample import Commit, Sample, TopicSample

SLACK = 0.45  # A record must have waited this much longer than usual to make a commit late.
STRAY = 1  # A transaction's marker stays behind a commit, and is no backlog.
LATENCY_RISE = 0.02  # Seconds a second.
INFLOW_MEMORY = 10.0
PROBATION = 3  # Timely commits, after which a partition has caught up.
OUTLIER = 1.5  # Partitions that need this many times longer than the rest are also judged by themselves.
SURGE = 0.45  # An arrival rate counts once it has held for two spans of this length.
ACTIVE = 5.0  # A stop lasts only while records arrive, so that a tail of aborted ones is never taken for it.
DEFAULT_INTERVAL = 5.0  # Kafka's, between commits.
FORGET = 60.0  # What cannot be read for this long no longer counts.


@dataclass(frozen=True, slots=True)
class Load:
    """Some partitions, scaled up to a whole topic that is loaded as they are."""

    backlog: float
    capacity: float
    age: float
    partitions: tuple[int, ...] = ()  # Empty if it is all of them.
    leeway: float = 1.0  # Multiplies max_age.

    def at_most(self, capacity: float) -> "Load":
        """With no more than this capacity. A part of the topic is then scaled up less."""
        if self.capacity <= capacity:
            return self
        scale = capacity / self.capacity if self.partitions else 1.0
        return replace(self, backlog=scale * self.backlog, capacity=capacity)


class _Queue:
    """The records that wait in one partition, and whether the consumer or the traffic sets its rate."""

    def __init__(self, progress: PartitionProgress, now: float, stable: int) -> None:
        self.progress = progress
        self.readable = Arrivals()  # Of the last stable offset.
        self.readable.observe(now, stable)
        self.backlog = 0
        self.inflow = 0.0  # Records that arrived, fading with time.
        self.latency = 0.0  # The least that records lately waited: time in a handler is not a queue.
        self.sampled_at = self.committed_at = now
        self.streak = 0  # Late commits in a row.
        self.behind = 0  # Above 0, its drain rate is capacity.
        self.stuck = False  # It stalled although the group had nothing else to do.

    @property
    def interval(self) -> float:
        return max(self.progress.committer.interval or DEFAULT_INTERVAL, self.progress.usual_wait)

    def arrive(self, now: float, stable: int) -> int:
        """Return how many records have become readable."""
        new, elapsed = stable - self.readable.end, max(now - self.sampled_at, 1e-6) / INFLOW_MEMORY
        fading = exp(-elapsed)
        self.inflow = self.inflow * fading + new * (1 - fading) / elapsed
        self.readable.observe(now, stable)
        self.sampled_at = now
        return new

    def age(self, now: float) -> float:
        """For how long, at least, the oldest unfinished record has been there."""
        if self.backlog <= STRAY:
            return 0.0
        oldest = self.readable.end - self.backlog + STRAY
        seen, arrived = self.readable.bounds(oldest)[1], self.readable.interpolate(oldest)
        # The two are far apart only where samples are missing.
        return max(now - (seen if arrived is None else min(seen, arrived + SLACK)), 0.0)

    def judge_commit(self, now: float, previous_sample: float, max_latency: float) -> float:
        """For how long there had been a queue, or 0 if the commit was not late."""
        waited = self.age(previous_sample)  # The commit was made after that sample.
        self.latency = min(waited, self.latency + LATENCY_RISE * (now - self.committed_at), max_latency)
        late = waited > self.latency * 1.25 + SLACK
        self.committed_at, self.stuck = now, False
        self.streak = self.streak + 1 if late else 0
        self.behind = PROBATION if late else max(self.behind - 1, 0)
        return self.age(now) - self.latency if late else 0.0

    def capacity(self, since: float, window: float) -> float | None:
        """The drain rate over about `window`, in an overload that began at `since`."""
        times, positions = self.progress.history()
        if len(times) < 2 or times[-1] <= since:
            return None
        first = max(bisect_left(times, since), bisect_right(times, times[-1] - window) - 1)
        if first < len(times) - 1:
            return (positions[-1] - positions[first]) / (times[-1] - times[first])
        # One commit gives only a generous guess, which refuses nothing without need: all of its work was
        # done in the overload, and if that is less than before, the consumer has stopped and not slowed.
        before = self.drain_rates()[0]
        if not before:
            return None
        return max((positions[-1] - positions[-2]) / (times[-1] - max(times[-2], since)), before)

    def drain_rates(self) -> tuple[float, float]:
        """Before the last commit but one, and since."""
        times, positions = self.progress.history()
        if len(times) < 3:
            return 0.0, 0.0
        before = (positions[-2] - positions[0]) / (times[-2] - times[0])
        return before, (positions[-1] - positions[-2]) / (times[-1] - times[-2])


class CapacityEstimator:
    """For one group on one topic."""

    def __init__(self, rule: Rule, topic: str, now: float) -> None:
        self._topic = topic
        self._max_age, self._grace = rule.max_age, max(rule.grace, ACTIVE)
        self._window = min(max(rule.max_age / 6, 4.0), 30.0)
        # A rule that sets a short grace says that its group commits more often than that.
        patience = FIRST_PATIENCE if rule.stall_grace is None else min(FIRST_PATIENCE, rule.stall_grace)
        self.progress = GroupProgress(self._window, first_patience=max(patience, 2 * DEFAULT_INTERVAL + 1))
        self._log = Backlog()
        self._queues: dict[int, _Queue] = {}
        self._uncommitted: dict[int, Commit] = {}  # Where the log ended when each was first seen.
        self._totals: deque[tuple[float, int]] = deque([(now, 0)], maxlen=64)  # Records that have arrived.
        self._overload: float | None = None  # Since when the group has had more work than it could do.
        self._late: list[_Queue] = []  # At the last late commit,
        self._late_at = -inf  # which was then.
        self._passed_over_at = -inf
        self._interrupted = False
        self._fed = self.now = now
        self.unread_at = -inf  # When the last gap in the samples ended.
        self.stopped_for = 0.0  # For how long records have come and none has left.

    def observe(
        self, topic: TopicSample, commits: Mapping[int, Commit], members: Sequence[Member] | None, now: float
    ) -> None:
        readings = self._measure(topic, commits, now)
        trend = self.progress.observe(now, [TopicReading(self._topic, readings)], members)
        known = self.progress.partitions.get(self._topic, {})
        arrived, late = 0, {}
        for reading in readings:
            number = reading.partition
            if reading.lag is None or number not in known:
                continue
            queue, (start, stable, end) = self._queues.get(number), topic.logs[number]
            if queue is None or queue.progress is not known[number] or stable < queue.readable.end:
                queue = self._queues[number] = _Queue(known[number], self.now, stable)
            arrived += queue.arrive(now, stable)
            queue.backlog = max(reading.lag - (end - stable), 0)
            if start > queue.progress.position and not reading.lost:  # A loss shows only at the next sample.
                del queue.progress.checkpoints[:]
            if queue.progress.moved_at == now and (
                queued := queue.judge_commit(now, self.now, self._max_age / 12)
            ):
                late[queue] = queued
        self._queues = {n: q for n, q in self._queues.items() if now - q.progress.seen_at < FORGET}
        self._totals.append((now, self._totals[-1][1] + arrived))
        if arrived:
            self._fed = now
        # That a partition has no commit at all may mean that it is not this group's to read.
        has_work = any(self._queues[n].backlog > STRAY for n in self._queues.keys() & commits)
        if trend.advanced or not has_work:
            self.stopped_for = 0.0
        elif now - self._fed < ACTIVE:
            self.stopped_for += min(now - self.now, 1.0 + SLACK)
        blind, self.now = now - self.now, now
        if self._interrupted or self.partly_unread:  # An overload does not end because it cannot be seen.
            self._late_at += blind
            self.unread_at = now
        self._interrupted = False
        # With no traffic, a stop looks like a tail of aborted records. It is taken for a stop during the grace.
        quiet = now - max(self._fed, self.progress.committed_at)
        self._follow_overload(late, all_stopped=trend.stopped and has_work and quiet < self._grace)

    def interrupt(self) -> None:
        """A sample lacked the group or the topic."""
        self.progress.interrupt()
        self._interrupted = True

    @property
    def has_moved(self) -> bool:
        return self.progress.committed_at > -inf

    @property
    def partly_unread(self) -> bool:
        """The last sample lacked a partition, as happens while its leader moves."""
        return any(queue.progress.seen_at < self.now for queue in self._queues.values())

    @property
    def stopped(self) -> bool:
        """Records keep coming, and the whole group has missed its usual commits."""
        return self.progress.trend.stopped and self.stopped_for > ACTIVE + SLACK

    @property
    def backlog(self) -> int:
        return sum(queue.backlog for queue in self._queues.values())

    @property
    def drain(self) -> float:
        """A rate that more than one commit has shown, which a skip to the end is not."""
        rates = [queue.drain_rates() for queue in self._queues.values()]
        return min(sum(before for before, _ in rates), sum(since for _, since in rates))

    @property
    def fastest_drain(self) -> float:
        """Over the window or at the last commit."""
        latest = sum(queue.drain_rates()[1] for queue in self._queues.values())
        return max(self.progress.trend.drain_rate, latest)

    @property
    def arrival(self) -> float:
        """Records a second. A single burst does not raise it."""
        rates = []
        until, after = self._totals[-1]
        for at, total in reversed(self._totals):
            if until - at >= SURGE:
                rates.append((after - total) / (until - at))
                if len(rates) == 2:
                    return min(rates)
                until, after = at, total
        return 0.0

    @property
    def stuck_share(self) -> float:
        """The part of the traffic that goes to stuck partitions."""
        stuck = sum(queue.inflow for queue in self._queues.values() if queue.stuck)
        return stuck / sum(queue.inflow for queue in self._queues.values()) if stuck else 0.0

    def whole(self, capacity: float) -> Load:
        """All but the stuck partitions, at the given capacity."""
        moving = [queue for queue in self._queues.values() if not queue.stuck]
        backlog = sum(self._backlog(queue, queue.drain_rates()[1]) for queue in moving)
        return Load(backlog, capacity, max((queue.age(self.now) for queue in moving), default=0.0))

    def loads(self) -> list[Load]:
        """The partitions whose capacity shows and, apart, the worst of those. Stuck ones are left out."""
        queues = {number: queue for number, queue in self._queues.items() if queue.behind}
        if self._overload is None or not queues:
            return []
        window = max(self._window, min(queue.interval for queue in queues.values()))
        if self.progress.takes_turns:  # No partition has a speed of its own.
            rates = [queue.capacity(self._overload, window) or 0.0 for queue in self._queues.values()]
            return [self.whole(sum(rates))] if any(rates) else []
        behind = {
            number: (self._backlog(queue, rate), rate)
            for number, queue in queues.items()
            if (rate := queue.capacity(self._overload, window)) is not None
        }
        if not any(rate for _, rate in behind.values()):
            return []
        wait = sum(backlog for backlog, _ in behind.values()) / sum(rate for _, rate in behind.values())
        worst = {
            number: (backlog, rate)
            for number, (backlog, rate) in behind.items()
            if queues[number].streak >= PROBATION
            and backlog - 5 * sqrt(backlog) > OUTLIER * wait * rate  # By more than chance explains.
        }
        if self.now - self._passed_over_at < 2 * window:
            worst = {}  # They take turns, so none has a speed of its own.
        loads = self._load(behind, 1.0), self._load(worst, OUTLIER)
        return [load for load in loads if load and load.capacity]

    def _measure(
        self, topic: TopicSample, commits: Mapping[int, Commit], now: float
    ) -> list[PartitionReading]:
        """On a partition with no commit, at least the records that came under watch are waiting."""
        if not self._log.continues(topic):
            self._log, self._uncommitted, self._queues = Backlog(), {}, {}
            self.progress.forget({self._topic})
        self._log.observe(topic, Sample(now, now), self._window)
        for number in topic.logs.keys() - commits.keys() - self._uncommitted.keys():
            self._uncommitted[number] = Commit(topic.logs[number].stable)
        return self._log.measure({**self._uncommitted, **commits})

    def _follow_overload(self, late: Mapping[_Queue, float], *, all_stopped: bool) -> None:
        now, queues = self.now, self._queues.values()
        if late:
            if self._overload is None:
                self._overload = now - min(late.values())
                for queue in queues:  # Until it shows which partitions share the trouble.
                    queue.behind = max(queue.behind, 2 * (not queue.stuck))
            self._late, self._late_at = list(late), now
            for queue in queues:
                if queue.progress.passed_over(now) and queue.backlog > STRAY and not queue.stuck:
                    queue.behind, self._passed_over_at = PROBATION, now
        elif all(now - self._late_at > 2 * queue.interval + 1 for queue in self._late):
            self._overload, self._late = None, []
            for queue in queues:
                queue.behind = 0
                queue.stuck |= queue.progress.stalled and not all_stopped

    def _backlog(self, queue: _Queue, rate: float) -> float:
        """Without what has presumably been finished since the last commit."""
        return max(queue.backlog - rate * min(self.now - self.progress.committed_at, queue.interval), 0.0)

    def _load(self, parts: Mapping[int, tuple[float, float]], leeway: float) -> Load | None:
        if not parts:
            return None
        scale, names = 1.0, tuple(sorted(parts)) if len(parts) < len(self._queues) else ()
        if names:
            total = sum(queue.inflow for queue in self._queues.values())
            inflow = sum(self._queues[number].inflow for number in parts)
            if inflow < 1:
                return None  # Nothing is written to them, so no refusal would help them.
            scale = total / inflow
        return Load(
            scale * sum(backlog for backlog, _ in parts.values()),
            scale * sum(rate for _, rate in parts.values()),
            max(self._queues[number].age(self.now) for number in parts),
            names,
            leeway,
        )
