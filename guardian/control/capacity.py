"""Estimates a group's capacity on a topic, and gives the loads that the control law acts on.

Commit intervals, drain rates and stalls come from `GroupProgress`, as in the verdicts. This adds what only the
throttle needs. The drain rate of a consumer that keeps up is only the arrival rate. It is the consumer's capacity
when a commit leaves records that had already been waiting. Such a commit is *late*, and a run of them is an
*overload*.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import NamedTuple

from guardian.control.member_capacity import SHORTEST_SPAN, MemberCapacity
from guardian.control.partition_queue import (
    CATCH_UP_COMMITS,
    DEFAULT_COMMIT_INTERVAL,
    INFLOW_DECAY_TIME,
    LATE_TOLERANCE,
    MARKER_LAG,
    PartitionQueue,
)
from guardian.control.rules import Rule
from guardian.kafka.admin.members import Member
from guardian.watch.analysis.partition_progress import INITIAL_STALL_TIMEOUT, MAX_COMMIT_INTERVAL, Committer
from guardian.watch.analysis.progress import GroupProgress
from guardian.watch.analysis.topic_state import TopicState
from guardian.watch.readings import PartitionReading, TopicReading
from guardian.watch.sample import Commit, Sample, TopicSample

# Partitions that need this many times longer to drain than the rest also form a load of their own.
_OUTLIER_FACTOR = 1.5
_ARRIVAL_SPAN = 0.45  # An arrival rate counts once it has held for two spans of this length.
# A stop is timed only within this long of the last arrival, so that a tail of aborted records is not taken for one.
_RECENT_ARRIVAL = 5.0
# A consumer that commits often, and may only have slow handlers, gives a true rate within this long of a first commit.
_WAIT_FOR_NEXT_COMMIT = 1.6
_DENSE_BACKLOG = 50  # With fewer records, the age of the oldest is too much a matter of chance to compare.
# A stock consumer commits between polls, so up to this many times its usual interval apart.
_LONGEST_INTERVAL = 1.5
FORGET_AFTER = 60.0  # What cannot be read for this long no longer counts.


@dataclass(frozen=True, slots=True)
class Load:
    """The backlog and capacity of some partitions, scaled up as if the whole topic were like them."""

    backlog: float
    capacity: float
    age: float
    partitions: tuple[int, ...] = ()  # Empty if it is all of them.
    max_age_factor: float = 1.0  # Multiplies max_age.
    measured: bool = False  # Its capacity comes from this overload, and is no first guess.

    def at_most(self, capacity: float) -> "Load":
        """A copy with at most this capacity. The backlog of a part of the topic is then scaled up less."""
        if self.capacity <= capacity:
            return self
        scale = capacity / self.capacity if self.partitions else 1.0
        return replace(self, backlog=scale * self.backlog, capacity=capacity)


class _Part(NamedTuple):
    """What one partition adds to a load."""

    backlog: float
    rate: float
    measured: bool


class CapacityEstimator:
    """For one group on one topic."""

    def __init__(self, rule: Rule, topic: str, now: float) -> None:
        self._topic = topic
        self._max_age, self._grace = rule.max_age, max(rule.grace, _RECENT_ARRIVAL)
        self._window = min(max(rule.max_age / 6, 4.0), 30.0)
        # A short stall_grace implies that the group commits more often than that.
        timeout = INITIAL_STALL_TIMEOUT
        if rule.stall_grace is not None:
            timeout = min(timeout, rule.stall_grace)
        self.progress = GroupProgress(
            self._window, initial_stall_timeout=max(timeout, 2 * DEFAULT_COMMIT_INTERVAL + 1)
        )
        self._topic_state = TopicState()
        self._queues: dict[int, PartitionQueue] = {}
        self._members: dict[Committer, MemberCapacity] = {}
        self._uncommitted: dict[int, Commit] = {}  # Where the log ended when each was first seen.
        self._arrived: deque[tuple[float, int]] = deque([(now, 0)], maxlen=64)  # Time, records so far.
        self._overloaded_since: float | None = None
        self._late_queues: list[PartitionQueue] = []  # Those that were late at `_late_at`.
        self._late_at = -inf  # The last late commit.
        self._interrupted = False
        self._last_arrival_at = self.now = now
        self.sample_gap_ended_at = -inf
        self.stopped_for = 0.0  # For how long records have arrived and none was committed.

    def observe(
        self, topic: TopicSample, commits: Mapping[int, Commit], members: Sequence[Member] | None, now: float
    ) -> None:
        readings = self._measure(topic, commits, now)
        trend = self.progress.observe(now, [TopicReading(self._topic, readings)], members)
        arrived, late = self._update_queues(topic, readings, now)
        self._arrived.append((now, self._arrived[-1][1] + arrived))
        if arrived:
            self._last_arrival_at = now
        # Only partitions with a commit count: the group may not be meant to read the others.
        has_work = any(self._queues[n].backlog > MARKER_LAG for n in self._queues.keys() & commits)
        if trend.advanced or not has_work:
            self.stopped_for = 0.0
        elif now - self._last_arrival_at < _RECENT_ARRIVAL:
            self.stopped_for += min(now - self.now, 1.0 + LATE_TOLERANCE)
        elapsed, self.now = now - self.now, now
        if self._interrupted or self.partly_unreadable:  # Missing samples must not end an overload.
            self._late_at += elapsed
            self.sample_gap_ended_at = now
        self._interrupted = False
        self._update_members(late)
        # With no traffic, a stop looks like a tail of aborted records. It counts as a stop for stall_grace.
        quiet = now - max(self._last_arrival_at, self.progress.committed_at)
        self._update_overload(late, all_stopped=trend.stopped and has_work and quiet < self._grace)

    def interrupt(self) -> None:
        """A sample lacked the group or the topic."""
        self.progress.interrupt()
        self._interrupted = True

    @property
    def has_committed(self) -> bool:
        return self.progress.committed_at > -inf

    @property
    def partly_unreadable(self) -> bool:
        """The last sample lacked a partition, as happens while its leader moves."""
        return any(queue.progress.seen_at < self.now for queue in self._queues.values())

    @property
    def overloaded(self) -> bool:
        return self._overloaded_since is not None

    @property
    def stopped(self) -> bool:
        """Records keep arriving, and the whole group has missed its usual commits."""
        return self.progress.trend.stopped and self.stopped_for > _RECENT_ARRIVAL + LATE_TOLERANCE

    @property
    def backlog(self) -> int:
        return sum(queue.backlog for queue in self._queues.values())

    @property
    def drain_rate(self) -> float:
        """The drain rate that more than one commit has shown, so that a seek to the end is ignored."""
        rates = [queue.drain_rates() for queue in self._queues.values()]
        return min(sum(before for before, _ in rates), sum(since for _, since in rates))

    @property
    def fastest_drain_rate(self) -> float:
        """The higher of the drain rates over the window and at the last commit."""
        latest = sum(queue.drain_rates()[1] for queue in self._queues.values())
        return max(self.progress.trend.drain_rate, latest)

    @property
    def arrival_rate(self) -> float:
        """Records a second. A single burst does not raise it."""
        rates = []
        until, after = self._arrived[-1]
        for at, total in reversed(self._arrived):
            if until - at >= _ARRIVAL_SPAN:
                rates.append((after - total) / (until - at))
                if len(rates) == 2:
                    return min(rates)
                until, after = at, total
        return 0.0

    @property
    def mean_arrival_rate(self) -> float:
        """Records a second, over about ten seconds."""
        return sum(queue.inflow for queue in self._queues.values()) / INFLOW_DECAY_TIME

    @property
    def stuck_share(self) -> float:
        """The part of the traffic that goes to stuck partitions."""
        stuck = sum(queue.inflow for queue in self._queues.values() if queue.stuck)
        return stuck / sum(queue.inflow for queue in self._queues.values()) if stuck else 0.0

    def whole_topic(self, capacity: float) -> Load:
        """All but the stuck partitions, at the given capacity."""
        members = self._queues_by_member().values()
        queues = [queue for each in members for queue in each.values()]
        backlog = sum(self._backlog(each.values(), capacity * len(each) / len(queues)) for each in members)
        return Load(backlog, capacity, max((queue.age(self.now) for queue in queues), default=0.0))

    def loads(self) -> list[Load]:
        """A load for the partitions that are behind, and one for the slowest of those. Stuck ones are left out."""
        if self._overloaded_since is None:
            return []
        behind: dict[int, _Part] = {}
        for committer, queues in self._queues_by_member().items():
            behind |= self._parts(self._members[committer], queues, self._overloaded_since)
        if not (capacity := sum(part.rate for part in behind.values())):
            return []
        wait = sum(part.backlog for part in behind.values()) / capacity
        worst = {
            number: part
            for number, part in behind.items()
            if self._queues[number].late_commits >= CATCH_UP_COMMITS
            # By more than chance explains.
            and part.backlog - 5 * sqrt(part.backlog) > _OUTLIER_FACTOR * wait * part.rate
        }
        loads = self._load(behind, 1.0), self._load(worst, _OUTLIER_FACTOR)
        return [load for load in loads if load and load.capacity]

    def _parts(
        self, member: MemberCapacity, queues: Mapping[int, PartitionQueue], since: float
    ) -> dict[int, _Part]:
        """Those of a member's partitions that are behind, or all of them if it takes them in turn."""
        behind = {number: queue for number, queue in queues.items() if queue.behind}
        if not behind:
            return {}
        # Slow handlers delay all partitions alike. A queue that is taken in turn does not.
        ages = [queue.age(self.now) for queue in behind.values() if queue.backlog >= _DENSE_BACKLOG] or [0.0]
        may_guess = (
            max(ages) - min(ages) > LATE_TOLERANCE
            or self.now - member.committed_at >= _WAIT_FOR_NEXT_COMMIT
            or any(queue.drain_rates()[0] for queue in behind.values())
        )
        if member.takes_turns:
            total = member.rate or sum(queue.guess_capacity(since) or 0.0 for queue in queues.values())
            backlog, count = self._backlog(queues.values(), total), len(queues)
            part = _Part(backlog / count, total / count, member.measured)
            return dict.fromkeys(queues, part) if total else {}
        window = max(self._window, min(queue.interval for queue in behind.values()))
        parts = {}
        for number, queue in behind.items():
            rate, span = queue.capacity(since, window)
            if rate is None and may_guess:
                rate = queue.guess_capacity(since)
            if rate is not None:
                parts[number] = _Part(self._backlog([queue], rate), rate, span >= SHORTEST_SPAN)
        return parts

    def _measure(
        self, topic: TopicSample, commits: Mapping[int, Commit], now: float
    ) -> list[PartitionReading]:
        """A partition with no commit lags by at least the records that arrived since it was first seen."""
        if not self._topic_state.continues(topic):
            self._topic_state, self._uncommitted, self._queues = TopicState(), {}, {}
            self.progress.forget({self._topic})
        self._topic_state.observe(topic, Sample(now, now), self._window)
        for number in topic.logs.keys() - commits.keys() - self._uncommitted.keys():
            self._uncommitted[number] = Commit(topic.logs[number].stable)
        return self._topic_state.measure({**self._uncommitted, **commits})

    def _update_queues(
        self, topic: TopicSample, readings: Sequence[PartitionReading], now: float
    ) -> tuple[int, dict[PartitionQueue, float]]:
        """Return how many records arrived and, for each late commit, for how long there had been a queue."""
        known = self.progress.partitions.get(self._topic, {})
        arrived, late = 0, {}
        for reading in readings:
            number = reading.partition
            if reading.lag is None or number not in known:
                continue
            queue, (start, stable, end) = self._queues.get(number), topic.logs[number]
            if queue is None or queue.progress is not known[number] or stable < queue.readable.end:
                queue = PartitionQueue(known[number], self.now, stable, rewound=queue is not None)
                self._queues[number] = queue
            arrived += queue.observe_arrivals(now, stable)
            queue.backlog = max(reading.lag - (end - stable), 0)
            # Retention has passed the position. The reading shows that loss only at the next sample.
            if start > queue.progress.position and not reading.lost:
                queue.progress.reset_rates()
            if queue.progress.moved_at == now and (
                queued := queue.observe_commit(now, self.now, self._max_age / 12)
            ):
                late[queue] = queued
            if not queue.backlog:
                queue.empty_at = now
        self._queues = {n: q for n, q in self._queues.items() if now - q.progress.seen_at < FORGET_AFTER}
        return arrived, late

    def _queues_by_member(self) -> dict[Committer, dict[int, PartitionQueue]]:
        members: defaultdict[Committer, dict[int, PartitionQueue]] = defaultdict(dict)
        for number, queue in self._queues.items():
            if not queue.stuck:
                members[queue.progress.committer][number] = queue
        return members

    def _update_members(self, late: Mapping[PartitionQueue, float]) -> None:
        # Partitions keep their history when their member leaves, and rates from different turns do not add up.
        takes_turns = any(member.takes_turns for member in self._members.values())
        now, known, self._members = self.now, self._members, {}
        for committer, queues in self._queues_by_member().items():
            member = known.get(committer) or MemberCapacity(0.8 * self._window, takes_turns=takes_turns)
            self._members[committer] = member
            interval = committer.interval or MAX_COMMIT_INTERVAL
            if self.sample_gap_ended_at == now or now - member.committed_at > 2 * interval + 1:
                member.interrupt()
            moved = {
                n: queue.progress.last_advance
                for n, queue in queues.items()
                if queue.progress.moved_at == now
            }
            if moved:
                late_moves = {number: count for number, count in moved.items() if queues[number] in late}
                left_out = any(queue.left_out(now) for queue in queues.values())
                member.observe_commit(now, sum(moved.values()), late_moves, left_out=left_out)

    def _update_overload(self, late: Mapping[PartitionQueue, float], *, all_stopped: bool) -> None:
        """A late commit starts or extends an overload. Two commit intervals and a second without one end it."""
        now, queues = self.now, self._queues.values()
        if late:
            if self._overloaded_since is None:
                self._overloaded_since = now - max(late.values())  # When the first queue formed.
                for queue in queues:  # All count as behind until their next commits show otherwise.
                    queue.behind = max(queue.behind, 2 * (not queue.stuck))
            self._late_queues, self._late_at = list(late), now
            for queue in queues:
                if queue.left_out(now):
                    queue.behind = CATCH_UP_COMMITS
        elif all(now - self._late_at > 2 * queue.interval + 1 for queue in self._late_queues):
            self._overloaded_since, self._late_queues = None, []
            for member in self._members.values():
                member.end_overload()
            for queue in queues:
                queue.behind = 0
                queue.stuck |= queue.progress.stalled and not all_stopped

    def _backlog(self, queues: Collection[PartitionQueue], rate: float) -> float:
        """The backlog of one member's queues, less what it has presumably finished since its last commit."""
        committer = next(iter(queues)).progress.committer
        since = max(committer.committed_at, min(queue.empty_at for queue in queues))
        longest = _LONGEST_INTERVAL * (committer.interval or DEFAULT_COMMIT_INTERVAL)
        return max(sum(queue.backlog for queue in queues) - rate * min(self.now - since, longest), 0.0)

    def _load(self, parts: Mapping[int, _Part], max_age_factor: float) -> Load | None:
        """Scale up some partitions by their share of the traffic."""
        if not parts:
            return None
        scale, numbers = 1.0, tuple(sorted(parts)) if len(parts) < len(self._queues) else ()
        if numbers:
            total = sum(queue.inflow for queue in self._queues.values())
            inflow = sum(self._queues[number].inflow for number in parts)
            if inflow < 1:
                return None  # Nothing is written to them, so no refusal would help them.
            scale = total / inflow
        return Load(
            scale * sum(part.backlog for part in parts.values()),
            scale * sum(part.rate for part in parts.values()),
            max(self._queues[number].age(self.now) for number in parts),
            numbers,
            max_age_factor,
            all(part.measured for part in parts.values()),
        )
