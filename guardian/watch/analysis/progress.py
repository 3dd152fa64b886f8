"""A group's progress, from its commits: how often it commits, how fast it drains, and what has stalled.

The verdicts and the throttle both use this. Start at `GroupProgress.observe`. It rests on three facts:

- A committed offset is current only at the moment of its commit: lag rises between commits and drops at each.
  So rates are measured between *checkpoints*, the samples at which a partition's position was known to be current.
- A wait for a commit means nothing until it is clearly longer than the consumer's own commit interval.
- Many consumers take their partitions *in turn*: they finish a fetch from one before they start on the next.
  A partition that waits for its turn has not stalled, and only the sum of such partitions' rates means anything.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from guardian.kafka.admin.members import Member
from guardian.watch.analysis.partition_progress import (
    INITIAL_STALL_TIMEOUT,
    NORMAL_LAG_RECORDS,
    NORMAL_LAG_SECONDS,
    Committer,
    PartitionProgress,
    has_work,
    is_old,
)
from guardian.watch.readings import PartitionReading, TopicReading

_TIMING_TOLERANCE = 0.45  # Seconds by which a commit may seem late through timing alone.
_SEEK_FACTOR = 20  # A commit of this many times what the drain rate explains is a seek, not work.
# A partition's turn should come within this many times the age of the records being processed.
_TURN_WAIT_FACTOR = 10


@dataclass(slots=True)
class Trend:
    """The whole group at one sample. Partitions that only wait for a transaction are left out."""

    watched_for: float = 0.0  # Seconds since its first sample.
    drain_rate: float = 0.0  # Of the partitions where it is known.
    growth: float | None = None
    noise: float = 0.0  # The growth that the timing of samples and commits alone could produce.
    backlog: float = 0.0  # The lag at the last checkpoints: what the commits left.
    behind: bool = False  # The backlog is more than a consumer which keeps up would leave.
    since_commit: float = 0.0  # Since the oldest of those checkpoints. The age may be too high by this much.
    advanced: int = 0  # Records by which the offsets went forward in this sample.
    rewound: int = 0  # Records by which they went back.
    stalled: bool = False  # At least one partition has stalled.
    stopped: bool = False  # Partitions have stalled, and no other has moved in that time.


_ByCommitter = defaultdict[Committer, list[tuple[PartitionProgress, PartitionReading]]]


class GroupProgress:
    """Rates cover at least `span` seconds, and start at checkpoints that are `resolution` seconds apart.

    `initial_stall_timeout` applies until a consumer's commit interval is known. A reading shows a stall once it
    has lasted `shortest_stall`. With `one_shot`, that is also the timeout of a partition with old records, if
    its member has committed without it or no member reads its topic.
    """

    def __init__(
        self,
        span: float,
        resolution: float = 0.0,
        *,
        initial_stall_timeout: float = INITIAL_STALL_TIMEOUT,
        shortest_stall: float = 0.0,
        one_shot: bool = False,
    ) -> None:
        self.partitions: dict[str, dict[int, PartitionProgress]] = {}
        self.trend = Trend()
        self.committed_at = -math.inf
        self._span, self._resolution = span, resolution
        self._initial_stall_timeout = initial_stall_timeout
        self._shortest_stall = shortest_stall
        self._one_shot = one_shot
        self._whole_group = Committer()
        self._committers: dict[str, Committer] = {}
        self._members: Sequence[Member] | None = None
        self._assigned_topics: set[str] = set()  # In any sample so far. Kept only with `one_shot`.
        self._first_readings: Sequence[TopicReading] | None = None  # Until the second sample.
        self._started_at: float | None = None
        self._now = 0.0  # The time of the last sample that was observed in full.
        self._bucket_end = 0.0  # The next multiple of `resolution`.
        self._interrupted = False
        self._sample_gap = 0.0  # Since the last sample.

    def forget(self, topics: Set[str]) -> None:
        """Drop the state of topics that were recreated or truncated."""
        self.partitions = {name: each for name, each in self.partitions.items() if name not in topics}
        if self._first_readings:
            self._first_readings = [each for each in self._first_readings if each.topic not in topics]

    def interrupt(self) -> None:
        """A sample lacked the group, so the time until the next one does not count towards a stall."""
        self._interrupted = True

    @property
    def takes_turns(self) -> bool:
        """Whether the group, taken as a whole, has lately worked on a few of its partitions at a time."""
        return self._now < self._whole_group.takes_turns_until

    def stall_timeout(self, partition: PartitionProgress) -> float:
        """The partition has stalled if it waits longer than this for a commit."""
        committer = partition.committer
        timeout = 2 * max(committer.interval or 0.0, partition.usual_wait) + 1 + self._sample_gap
        return timeout if committer.interval_known else max(timeout, self._initial_stall_timeout)

    def observe(self, now: float, topics: Sequence[TopicReading], members: Sequence[Member] | None) -> Trend:
        """Fill in each partition's rates and `stalled_for`. `members` must not share partitions."""
        if self._started_at is None:  # Defer the work to the second sample, so that a single report is cheap.
            self._started_at, self._now, self._first_readings = now, now, topics
            return self.trend
        if self._first_readings is not None:
            first, self._first_readings = self._first_readings, None
            self._update_positions(self._now, first, Trend())
        if not self._interrupted:
            self._sample_gap = now - self._now
        trend = Trend(now - self._started_at)
        since_commit = now - max(self.committed_at, self._started_at)
        moves, unobserved = self._update_positions(now, topics, trend)
        if members != self._members:
            self._assign(members)
            moves = self._by_committer(moves)
        if moves and self._is_seek(trend.advanced - unobserved, since_commit, moves):
            for partition in self._all_partitions():
                partition.reset_rates()
        for committer, moved in moves.items():
            self._update_interval(now, committer, moved)
        if moves:
            self._handle_left_out(now, topics, moves)
            self.committed_at = now
        self._measure(now, topics, trend)
        self._now, self._interrupted, self.trend = now, False, trend
        return trend

    def _all_partitions(self) -> Iterator[PartitionProgress]:
        return (partition for topic in self.partitions.values() for partition in topic.values())

    def _assign(self, members: Sequence[Member] | None) -> None:
        """Link each partition to the committer of its member."""
        self._members = members
        self._committers = {m.id: self._committers.get(m.id) or Committer() for m in members or ()}
        owners = {
            (topic, number): self._committers[member.id]
            for member in members or ()
            for topic, numbers in member.assignment.items()
            for number in numbers
        }
        if self._one_shot:
            self._assigned_topics |= {topic for topic, _ in owners}
        for topic, partitions in self.partitions.items():
            for number, partition in partitions.items():
                committer = owners.get((topic, number), self._whole_group)
                if committer.interval is None or committer is self._whole_group:
                    committer.inherit(partition.committer)
                partition.committer = committer

    @staticmethod
    def _by_committer(moves: _ByCommitter) -> _ByCommitter:
        regrouped: _ByCommitter = defaultdict(list)
        for moved in moves.values():
            for move in moved:
                regrouped[move[0].committer].append(move)
        return regrouped

    def _update_positions(
        self, now: float, topics: Sequence[TopicReading], trend: Trend
    ) -> tuple[_ByCommitter, int]:
        """Update each position.

        Return the partitions that moved, and the number of records committed while samples were missing.
        """
        moves: _ByCommitter = defaultdict(list)
        previous = None if self._interrupted else self._now
        tolerance = self._sample_gap + _TIMING_TOLERANCE
        resolution = self._resolution
        self._bucket_end = (now // resolution + 1) * resolution if resolution else now
        advanced = unobserved = 0
        moved_unreadable = set()  # Committers that moved on a partition whose log cannot be read.
        known, self.partitions = self.partitions, {}
        for topic in topics:
            partitions = self.partitions[topic.topic] = known.get(topic.topic, {})
            for reading in topic.partitions:
                partition = partitions.get(reading.partition)
                committed = reading.committed or 0
                if reading.lag is None:
                    if partition and committed > partition.committed:
                        partition.committed = committed
                        moved_unreadable.add(partition.committer)
                    continue
                if partition is None or committed < partition.committed:
                    if partition and reading.committed is not None:
                        trend.rewound += partition.committed - committed
                    partition = PartitionProgress(now, reading, self._whole_group)
                    partitions[reading.partition] = partition
                    self._members = ()  # Unequal to any list, so `observe` calls `_assign`.
                # Commit metadata may forget finished records, but they stay finished.
                work = committed + reading.finished - partition.position
                if partition.seen_at != previous and (unseen := now - partition.seen_at) > tolerance:
                    # Samples were missed. The consumer may have been cut off too, so that is no wait,
                    # and the time of a commit made meanwhile is unknown.
                    partition.waiting_since += unseen
                    if work > 0:
                        partition.moved_at, partition.waiting_since = -math.inf, now
                        self.committed_at = now
                        unobserved += work
                elif work > 0:
                    moves[partition.committer].append((partition, reading))
                if work > 0:
                    advanced += work
                    partition.position += work
                    partition.last_advance = work
                if reading.lost != partition.lost:  # Skipping deleted records must not count as drain.
                    partition.lost = reading.lost
                    partition.reset_rates()
                partition.seen_at = now
                partition.committed = committed
                if reading.lag == reading.held and not trend.watched_for:
                    self._checkpoint(now, partition, reading)
        if moved_unreadable:
            self._restart_waits(now, moved_unreadable, moves)
        trend.advanced = advanced
        return moves, unobserved

    def _restart_waits(self, now: float, committers: set[Committer], moves: _ByCommitter) -> None:
        """These committers are at work on unreadable partitions, so their others may be waiting for their turn."""
        moved = {partition for committer in committers for partition, _ in moves.get(committer, ())}
        for partition in self._all_partitions():
            if partition.committer in committers and partition.seen_at == now and partition not in moved:
                partition.waiting_since = now

    def _is_seek(self, advanced: int, since_commit: float, moves: _ByCommitter) -> bool:
        """Whether the offsets were moved past a backlog, which must not count as drain."""
        last, seconds = self.trend, max(since_commit, *(committer.interval or 0.0 for committer in moves))
        usual = _SEEK_FACTOR * last.drain_rate * seconds
        return last.growth is not None and min(advanced, last.backlog) > max(100, usual)

    def _update_interval(
        self, now: float, committer: Committer, moved: list[tuple[PartitionProgress, PartitionReading]]
    ) -> None:
        """Update the committer's interval, and the waits of the partitions that it has just committed."""
        last_move, waited, committer.committed_at = -math.inf, 0.0, now
        for partition, _ in moved:
            if partition.moved_at > last_move:
                last_move = partition.moved_at
            wait = now - partition.waiting_since
            if wait > waited:
                waited = wait
            if partition.stalled:
                if wait > self._span:  # The rates start again.
                    partition.reset_rates()
                # Capped, or a consumer in a crash loop would look like one that commits rarely.
                wait = min(wait, max(self.stall_timeout(partition), INITIAL_STALL_TIMEOUT))
            partition.add_wait(wait)
            partition.moved_at = partition.waiting_since = now
        if last_move > -math.inf:
            # Idle time is no part of the interval. A lone record waits for half of one, on average.
            committer.add(min(now - last_move, 2 * waited))

    def _handle_left_out(self, now: float, topics: Sequence[TopicReading], moves: _ByCommitter) -> None:
        """Checkpoint the partitions with records that a commit left out, and see which wait for their turn."""
        left_out: _ByCommitter = defaultdict(list)
        for topic in topics:
            partitions = self.partitions[topic.topic]
            for reading in topic.partitions:
                if reading.lag and reading.lag > reading.held:
                    partition = partitions[reading.partition]
                    if partition.moved_at != now and partition.committer in moves:
                        left_out[partition.committer].append((partition, reading))
        for committer, waiting in left_out.items():
            moved = moves[committer]
            busy = sum(partition.was_busy(now, reading, self._sample_gap) for partition, reading in moved)
            # A consumer that is busy with most of its partitions at once does not take them in turn.
            in_turn = busy > 0 and (busy <= len(waiting) or committer.interval is None)
            checkpoint_times = {partition.checkpoints[-3] for partition, _ in moved if partition.checkpoints}
            for partition, reading in waiting:
                if committer is not self._whole_group or self._was_left_out(
                    now, partition, checkpoint_times, in_turn
                ):
                    # Record zero progress, so that all partitions' rates cover the same interval.
                    self._checkpoint(now, partition, reading)
            if in_turn:
                # These ages are from before the commit, which may have left nothing.
                oldest = max(math.inf if partition.age is None else partition.age for partition, _ in moved)
                for partition, reading in waiting:
                    waited = min(reading.age or 0.0, now - max(partition.moved_at, self._started_at or 0.0))
                    if waited <= _TURN_WAIT_FACTOR * oldest + INITIAL_STALL_TIMEOUT:
                        partition.waiting_since = now

    def _was_left_out(
        self, now: float, partition: PartitionProgress, checkpoint_times: set[float], in_turn: bool
    ) -> bool:
        """Whether a commit by an unknown member left this partition out, and is not just another member's.

        It did if the partition's own commit is overdue. In a group that takes its partitions in turn, it also
        did if its last checkpoint is at one of `checkpoint_times`, those of the partitions that have now moved.
        """
        committer, points = partition.committer, partition.checkpoints
        if committer.interval is None:
            return False
        if points and points[-3] in checkpoint_times and now < committer.takes_turns_until:
            return True
        due = 1.1 * max(committer.interval, partition.usual_wait) + max(self._sample_gap, _TIMING_TOLERANCE)
        if now - (points[-3] if points else max(partition.moved_at, self._started_at or 0.0)) <= due:
            return False
        if in_turn:
            committer.takes_turns_until = now + 10 * committer.interval
        return True

    def _checkpoint(self, now: float, partition: PartitionProgress, reading: PartitionReading) -> None:
        """Record the partition's position as current, and drop the checkpoints that the rates no longer need."""
        points, end = partition.checkpoints, reading.end or 0
        position: float = end - reading.held if reading.lag == reading.held else partition.position
        if points and position < points[-2]:  # An idle checkpoint may be ahead of the commit. Never go back.
            position = points[-2]
        if len(points) > 3 and now < partition.next_checkpoint:
            points[-3], points[-2], points[-1] = now, position, end
        elif not points or now > points[-3]:
            points.fromlist([now, position, end])
            # The same for all partitions, so that their rates start at the same commit.
            partition.next_checkpoint = self._bucket_end
        # Keep at least three checkpoints, and enough to cover the span.
        while len(points) > 9 and now - points[3] >= self._span:
            del points[:3]

    def _measure(self, now: float, topics: Sequence[TopicReading], trend: Trend) -> None:
        """Fill in each partition's rates and stall, and add them up into `trend`."""
        produced = drained = backlog = normal_lag = error_per_second = longest_timeout = 0.0
        oldest_checkpoint, checkpoint = now, self._checkpoint
        rates_known, some_unreadable = True, False
        for topic in topics:
            partitions = self.partitions[topic.topic]
            for reading in topic.partitions:
                partition, lag = partitions.get(reading.partition), reading.lag
                if partition is None or lag is None:
                    if partition:
                        some_unreadable = True
                        rates_known = rates_known and now - partition.seen_at > self._span
                    continue
                partition.age = reading.age
                idle = lag - reading.held <= 1 and not has_work(reading)
                if idle or partition.moved_at == now:
                    partition.waiting_since, partition.stalled = now, False
                    checkpoint(now, partition, reading)
                elif timeout := self._check_stall(now, partition, reading, topic):
                    longest_timeout = max(longest_timeout, timeout)
                    checkpoint(now, partition, reading)
                elif self.committed_at == -math.inf:  # No commit yet: drop the rates from when it was idle.
                    del partition.checkpoints[:-3]
                points = partition.checkpoints
                if len(points) > 3:  # At least two checkpoints.
                    at, position, end = points[-3], points[-2], points[-1]
                    span = at - points[0]
                    produce, drain = (end - points[2]) / span, (position - points[1]) / span
                elif partition.stalled and reading.produce_rate is not None:
                    at, position, end = now, 0, lag
                    span, produce, drain = self._span, reading.produce_rate, 0.0
                else:
                    rates_known = rates_known and idle
                    continue
                reading.produce_rate, reading.drain_rate, reading.growth = produce, drain, produce - drain
                if not (idle and reading.held):
                    produced += produce
                    drained += drain
                    backlog += end - position
                    normal_lag += produce * (partition.committer.interval or 0.0)
                    error_per_second += produce / span
                    if at < oldest_checkpoint:
                        oldest_checkpoint = at
        trend.drain_rate, gap = drained, self._sample_gap
        measured_for = max(min(self._span, trend.watched_for), gap, 1e-3)
        trend.noise = error_per_second * (gap + _TIMING_TOLERANCE / 2) + NORMAL_LAG_RECORDS / measured_for
        trend.backlog, trend.since_commit = backlog, now - oldest_checkpoint
        normal_lag = max(normal_lag, produced * NORMAL_LAG_SECONDS) + produced * gap + NORMAL_LAG_RECORDS
        trend.behind = backlog > normal_lag
        # While some partitions stay unreadable, the rest can prove only that the lag grows.
        if rates_known and (not some_unreadable or (trend.behind and produced - drained > trend.noise)):
            trend.growth = produced - drained
        trend.stalled = longest_timeout > 0
        trend.stopped = 0 < longest_timeout < now - self.committed_at

    def _check_stall(
        self, now: float, partition: PartitionProgress, reading: PartitionReading, topic: TopicReading
    ) -> float | None:
        """Set whether the partition has stalled. If it has, return the timeout that it exceeded."""
        wait, timeout = now - partition.waiting_since, self.stall_timeout(partition)
        if self._one_shot and is_old(reading, topic.max_age):
            committer = partition.committer
            unread = self._assigned_topics and topic.topic not in self._assigned_topics
            left_out = committer is not self._whole_group and committer.committed_at > partition.waiting_since
            if unread or left_out:
                timeout = min(timeout, max(self._shortest_stall, 1.5 * (committer.interval or 0)))
        partition.stalled = wait > timeout
        if partition.stalled and wait >= self._shortest_stall:
            reading.stalled_for = wait
        return timeout if partition.stalled else None
