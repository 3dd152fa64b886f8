"""A group's progress, from its commits: how often it commits, how fast it drains, and what has stalled.

The verdicts and the throttle both go by this. It rests on three facts about consumers:

- A committed offset is current only at the moment of its commit, and lag climbs as a saw-tooth in between. So
  rates run between *checkpoints*: samples at which a partition's position was known to be current.
- A silence means nothing until it is clearly longer than the consumer's own commit interval.
- Many consumers work through a fetch from one partition before they start on the next. A partition that waits
  for its turn has not stalled, and only the sum of such partitions' rates means anything.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from guardian.kafka.admin.members import Member
from guardian.watch.readings import PartitionReading, TopicReading

LONGEST_INTERVAL = 60.0  # The rarest commits that are expected of a consumer which has not shown its own.
FIRST_PATIENCE = 75.0  # How long records may wait for such a consumer.
IN_HAND = 2.0  # A consumer that keeps up may leave so many seconds of traffic behind a commit,
FEW = 5  # and so many records more.
_FORGETTING = 0.9  # What is left of a long wait after each commit.
_SKIP = 20  # A step this many times the drain rate is a seek and not work.
_TURNS = 10  # A wait this many times the age of the records being worked on is no wait for a turn.
_SLACK = 0.45  # Seconds by which a commit may seem late through timing alone.


class Committer:
    """A member. Where partitions have no one owner, or the members are not known, it is the whole group."""

    __slots__ = ("_gaps", "committed_at", "interval", "regular", "takes_turns_until")

    def __init__(self) -> None:
        self.committed_at = -math.inf
        self.interval: float | None = None  # Between its commits.
        self.regular = False  # More than one interval was seen.
        self.takes_turns_until = -math.inf
        self._gaps: list[float] = []

    def add(self, gap: float) -> None:
        """Use the second-longest of the last five gaps, so that one restart is ignored."""
        gaps = self._gaps = [*self._gaps[-4:], min(gap, LONGEST_INTERVAL)]
        self.interval = sorted(gaps)[-2 if len(gaps) > 2 else -1]
        self.regular = len(gaps) > 1


class PartitionProgress:
    __slots__ = (
        "age",
        "checkpoints",
        "committed",
        "committer",
        "longest_wait",
        "lost",
        "moved_at",
        "next_checkpoint",
        "position",
        "seen_at",
        "stalled",
        "step",
        "usual_wait",
        "waiting_since",
    )

    def __init__(self, now: float, reading: PartitionReading, committer: Committer) -> None:
        self.committer = committer
        self.committed = reading.committed or 0
        self.position = self.committed + reading.finished
        self.seen_at, self.age, self.lost = now, reading.age, reading.lost
        self.moved_at, self.step = -math.inf, 0  # Its last commit, and the records that it covered.
        self.waiting_since = now  # When it last moved, had nothing to read, or was waiting for its turn.
        self.stalled = False
        # The two longest recent waits for a commit. They cover a consumer that is slower than its committer.
        self.longest_wait = self.usual_wait = 0.0
        self.checkpoints = array("d")  # Time, position and log end of each, oldest first.
        self.next_checkpoint = now  # Until then, each new checkpoint replaces the last.

    def history(self) -> tuple[Sequence[float], Sequence[float]]:
        """The times and positions of the checkpoints."""
        return self.checkpoints[::3], self.checkpoints[1::3]

    def passed_over(self, now: float) -> bool:
        """Whether this sample shows that it has not moved, although its commit was due."""
        return self.moved_at < now and now in self.checkpoints[-3:-2]

    def was_busy(self, now: float, reading: PartitionReading, sample_gap: float) -> bool:
        """Whether its commit left more, or covered more, than that of a consumer which keeps up."""
        points, produce = self.checkpoints, reading.produce_rate or 0.0
        if points and points[0] < now:
            produce = ((reading.end or 0) - points[2]) / (now - points[0])
        backlog = self.step - produce * (self.committer.interval or LONGEST_INTERVAL)
        return max((reading.lag or 0) - reading.held, backlog) > produce * (sample_gap + IN_HAND) + FEW


@dataclass(slots=True)
class Trend:
    """The whole group at one sample. Partitions that only wait for a transaction are left out."""

    watched: float = 0.0
    drain_rate: float = 0.0  # Of the partitions where it is known.
    growth: float | None = None
    noise: float = 0.0  # The growth that the timing of samples and commits alone could produce.
    backlog: float = 0.0  # The lag at the last checkpoints: the bottom of the saw-tooth.
    behind: bool = False  # That is more than a consumer which keeps up would leave.
    since_commit: float = 0.0  # How much of the age may be the saw-tooth.
    advanced: int = 0  # Records that the offsets went forward by, in this sample,
    rewound: int = 0  # and back by.
    stalled: bool = False
    stopped: bool = False  # Partitions have stalled, and no other has moved in that time.


_Moves = defaultdict[Committer, list[tuple[PartitionProgress, PartitionReading]]]


class GroupProgress:
    """Rates cover at least `span` seconds, and start at checkpoints that are `resolution` seconds apart.

    Records may wait `first_patience` for a consumer whose commit interval is not yet known. A reading shows
    a stall once it has lasted `shortest_stall`. In a `brief` watch, that is also enough for a partition with old
    records, if its member has committed without it or it has no member.
    """

    def __init__(
        self,
        span: float,
        resolution: float = 0.0,
        *,
        first_patience: float = FIRST_PATIENCE,
        shortest_stall: float = 0.0,
        brief: bool = False,
    ) -> None:
        self.partitions: dict[str, dict[int, PartitionProgress]] = {}
        self.trend = Trend()
        self.committed_at = -math.inf
        self._span, self._resolution = span, resolution
        self._first_patience, self._shortest_stall, self._brief = first_patience, shortest_stall, brief
        self._whole_group = Committer()
        self._committers: dict[str, Committer] = {}
        self._members: Sequence[Member] | None = None
        self._first: Sequence[TopicReading] | None = None
        self._began: float | None = None
        self._now = self._bucket_end = 0.0
        self._interrupted = False
        self._gap = 0.0  # Since the last sample.

    def forget(self, topics: Set[str]) -> None:
        """These were recreated or truncated."""
        self.partitions = {name: each for name, each in self.partitions.items() if name not in topics}
        if self._first:
            self._first = [reading for reading in self._first if reading.topic not in topics]

    def interrupt(self) -> None:
        """A sample lacked the group, so the time until the next is no silence."""
        self._interrupted = True

    @property
    def takes_turns(self) -> bool:
        """Whether the group, taken as a whole, has lately worked on a few of its partitions at a time."""
        return self._now < self._whole_group.takes_turns_until

    def patience(self, partition: PartitionProgress) -> float:
        """A longer wait for a commit is a stall."""
        committer = partition.committer
        patience = 2 * max(committer.interval or 0.0, partition.usual_wait) + 1 + self._gap
        return patience if committer.regular else max(patience, self._first_patience)

    def observe(self, now: float, topics: Sequence[TopicReading], members: Sequence[Member] | None) -> Trend:
        """Fill in each partition's rates and `stalled_for`. `members` must not share partitions."""
        if self._began is None:  # The rest waits for a second sample, so that a single report costs nothing.
            self._began, self._now, self._first = now, now, topics
            return self.trend
        if self._first is not None:
            first, self._first = self._first, None
            self._advance(self._now, first, Trend())
        if not self._interrupted:
            self._gap = now - self._now
        trend = Trend(now - self._began)
        since_commit = now - max(self.committed_at, self._began)
        moves, undated = self._advance(now, topics, trend)
        if members != self._members:
            self._assign(members)
            moves = self._by_committer(moves)
        if moves and self._skipped(trend.advanced - undated, since_commit, moves):
            for partition in self._all():
                del partition.checkpoints[:]
        for committer, moved in moves.items():
            self._learn_interval(now, committer, moved)
        if moves:
            self._pass_over(now, topics, moves)
            self.committed_at = now
        self._measure(now, topics, trend)
        self._now, self._interrupted, self.trend = now, False, trend
        return trend

    def _all(self) -> Iterator[PartitionProgress]:
        return (partition for topic in self.partitions.values() for partition in topic.values())

    def _assign(self, members: Sequence[Member] | None) -> None:
        self._members = members
        self._committers = {m.id: self._committers.get(m.id) or Committer() for m in members or ()}
        for partition in self._all():
            partition.committer = self._whole_group
        for member in members or ():
            for topic, numbers in member.assignment.items():
                partitions = self.partitions.get(topic, {})
                for number in partitions.keys() & numbers:
                    partitions[number].committer = self._committers[member.id]

    @staticmethod
    def _by_committer(moves: _Moves) -> _Moves:
        regrouped: _Moves = defaultdict(list)
        for moved in moves.values():
            for move in moved:
                regrouped[move[0].committer].append(move)
        return regrouped

    def _advance(self, now: float, topics: Sequence[TopicReading], trend: Trend) -> tuple[_Moves, int]:
        """Bring each position up to date. Return the commits, and the records committed out of sight."""
        moves: _Moves = defaultdict(list)
        previous = None if self._interrupted else self._now
        tolerance = self._gap + _SLACK
        step = self._resolution
        self._bucket_end = (now // step + 1) * step if step else now
        advanced = undated = 0
        at_work_unseen = set()  # On a partition whose log cannot be read.
        known, self.partitions = self.partitions, {}
        for topic in topics:
            partitions = self.partitions[topic.topic] = known.get(topic.topic, {})
            for reading in topic.partitions:
                partition = partitions.get(reading.partition)
                committed = reading.committed or 0
                if reading.lag is None:
                    if partition and committed > partition.committed:
                        partition.committed = committed
                        at_work_unseen.add(partition.committer)
                    continue
                if partition is None or committed < partition.committed:
                    if partition and reading.committed is not None:
                        trend.rewound += partition.committed - committed
                    partition = PartitionProgress(now, reading, self._whole_group)
                    partitions[reading.partition] = partition
                    self._members = ()  # Unequal to any list, so the partition is given its member.
                # Commit metadata may forget finished records, but they stay finished.
                work = committed + reading.finished - partition.position
                if partition.seen_at != previous and (unseen := now - partition.seen_at) > tolerance:
                    # Its consumer may have been cut off too, and a commit made meanwhile cannot be dated.
                    partition.waiting_since += unseen
                    if work > 0:
                        partition.moved_at, partition.waiting_since = -math.inf, now
                        self.committed_at = now
                        undated += work
                elif work > 0:
                    moves[partition.committer].append((partition, reading))
                if work > 0:
                    advanced += work
                    partition.position += work
                    partition.step = work
                if reading.lost != partition.lost:  # Neither a deletion nor the jump over it is drain.
                    partition.lost = reading.lost
                    del partition.checkpoints[:]
                partition.seen_at = now
                partition.committed = committed
                if reading.lag == reading.held and not trend.watched:
                    self._checkpoint(now, partition, reading)
        moved = {partition for committer in at_work_unseen for partition, _ in moves.get(committer, ())}
        for partition in self._all() if at_work_unseen else ():
            if partition.committer in at_work_unseen and partition.seen_at == now and partition not in moved:
                partition.waiting_since = now
        trend.advanced = advanced
        return moves, undated

    def _skipped(self, advanced: int, since_commit: float, moves: _Moves) -> bool:
        """Whether the offsets were moved past a backlog, which says nothing of the group's speed."""
        last, seconds = self.trend, max(since_commit, *(committer.interval or 0.0 for committer in moves))
        usual = _SKIP * last.drain_rate * seconds
        return last.growth is not None and min(advanced, last.backlog) > max(100, usual)

    def _learn_interval(
        self, now: float, committer: Committer, moved: list[tuple[PartitionProgress, PartitionReading]]
    ) -> None:
        last_move, waited, committer.committed_at = -math.inf, 0.0, now
        for partition, _ in moved:
            if partition.moved_at > last_move:
                last_move = partition.moved_at
            wait = now - partition.waiting_since
            if wait > waited:
                waited = wait
            if partition.stalled:
                if wait > self._span:  # The rates start again.
                    del partition.checkpoints[:]
                # A stall teaches only so much, or a consumer in a crash loop would pass for a slow committer.
                wait = min(wait, max(self.patience(partition), FIRST_PATIENCE))
            longest, usual = partition.longest_wait * _FORGETTING, partition.usual_wait * _FORGETTING
            if wait > longest:
                wait, longest = longest, wait
            partition.longest_wait, partition.usual_wait = longest, wait if wait > usual else usual
            partition.moved_at = partition.waiting_since = now
        if last_move > -math.inf:
            # Idle time is no part of the interval. A lone record waits for half of one, on average.
            committer.add(min(now - last_move, 2 * waited))

    def _pass_over(self, now: float, topics: Sequence[TopicReading], moves: _Moves) -> None:
        """Deal with the partitions that have records waiting, and were left out of their consumer's commit."""
        left_out: _Moves = defaultdict(list)
        for topic in topics:
            partitions = self.partitions[topic.topic]
            for reading in topic.partitions:
                if reading.lag and reading.lag > reading.held:
                    partition = partitions[reading.partition]
                    if partition.moved_at != now and partition.committer in moves:
                        left_out[partition.committer].append((partition, reading))
        for committer, waiting in left_out.items():
            moved = moves[committer]
            busy = sum(partition.was_busy(now, reading, self._gap) for partition, reading in moved)
            # A consumer that is busy with most of its partitions at once does not take them in turn.
            in_turn = busy > 0 and (busy <= len(waiting) or committer.interval is None)
            together = {partition.checkpoints[-3] for partition, _ in moved if partition.checkpoints}
            for partition, reading in waiting:
                if committer is not self._whole_group or self._missed(now, partition, together, in_turn):
                    # Record zero progress, so that all partitions' rates cover the same interval.
                    self._checkpoint(now, partition, reading)
            if in_turn:
                # These ages are from before the commit, which may have left nothing.
                oldest = max(math.inf if partition.age is None else partition.age for partition, _ in moved)
                for partition, reading in waiting:
                    stood = min(reading.age or 0.0, now - max(partition.moved_at, self._began or 0.0))
                    if stood <= _TURNS * oldest + FIRST_PATIENCE:
                        partition.waiting_since = now

    def _missed(self, now: float, partition: PartitionProgress, together: set[float], in_turn: bool) -> bool:
        """Whether a commit by an unknown member left this partition out, and is not just another member's.

        It did if the partition's own commit is overdue. In a group that is seen to take turns, it also did if
        the partition's last checkpoint was `together` with that of one which has now moved.
        """
        committer, points = partition.committer, partition.checkpoints
        if committer.interval is None:
            return False
        if points and points[-3] in together and now < committer.takes_turns_until:
            return True
        due = 1.1 * max(committer.interval, partition.usual_wait) + max(self._gap, _SLACK)
        if now - (points[-3] if points else max(partition.moved_at, self._began or 0.0)) <= due:
            return False
        if in_turn:
            committer.takes_turns_until = now + 10 * committer.interval
        return True

    def _checkpoint(self, now: float, partition: PartitionProgress, reading: PartitionReading) -> None:
        points, end = partition.checkpoints, reading.end or 0
        position: float = end - reading.held if reading.lag == reading.held else partition.position
        if points and position < points[-2]:  # What an idle checkpoint counted as read was never committed.
            position = points[-2]
        if len(points) > 3 and now < partition.next_checkpoint:
            points[-3], points[-2], points[-1] = now, position, end
        elif not points or now > points[-3]:
            points.fromlist([now, position, end])
            # The same for all partitions, so that their rates start at the same commit.
            partition.next_checkpoint = self._bucket_end
        while len(points) > 9 and now - points[3] >= self._span:
            del points[:3]

    def _measure(self, now: float, topics: Sequence[TopicReading], trend: Trend) -> None:
        produced = drained = backlog = in_hand = blur = longest_patience = 0.0
        oldest_checkpoint, known, partial, checkpoint = now, True, False, self._checkpoint
        for topic in topics:
            partitions = self.partitions[topic.topic]
            for reading in topic.partitions:
                partition, lag = partitions.get(reading.partition), reading.lag
                if partition is None or lag is None:
                    if partition:
                        known, partial = known and now - partition.seen_at > self._span, True
                    continue
                partition.age = reading.age
                idle = lag - reading.held <= 1 and not has_work(reading)
                if idle or partition.moved_at == now:
                    partition.waiting_since, partition.stalled = now, False
                    checkpoint(now, partition, reading)
                elif patience := self._overdue(now, partition, reading, topic.max_age):
                    longest_patience = max(longest_patience, patience)
                    checkpoint(now, partition, reading)
                elif self.committed_at == -math.inf:  # Rates from an idle time say nothing of this work.
                    del partition.checkpoints[:-3]
                points = partition.checkpoints
                if len(points) > 3:
                    at, position, end = points[-3], points[-2], points[-1]
                    span = at - points[0]
                    produce, drain = (end - points[2]) / span, (position - points[1]) / span
                elif partition.stalled and reading.produce_rate is not None:
                    at, position, end = now, 0, lag
                    span, produce, drain = self._span, reading.produce_rate, 0.0
                else:
                    known = known and idle
                    continue
                reading.produce_rate, reading.drain_rate, reading.growth = produce, drain, produce - drain
                if not (idle and reading.held):
                    produced += produce
                    drained += drain
                    backlog += end - position
                    in_hand += produce * (partition.committer.interval or 0.0)
                    blur += produce / span
                    if at < oldest_checkpoint:
                        oldest_checkpoint = at
        trend.drain_rate, gap = drained, self._gap
        trend.noise = blur * (gap + _SLACK / 2) + FEW / max(min(self._span, trend.watched), gap, 1e-3)
        trend.backlog, trend.since_commit = backlog, now - oldest_checkpoint
        trend.behind = backlog > max(in_hand, produced * IN_HAND) + produced * self._gap + FEW
        # Without the partitions that stay unreadable, the rest can prove that the lag grows and nothing else.
        if known and (not partial or (trend.behind and produced - drained > trend.noise)):
            trend.growth = produced - drained
        trend.stalled = longest_patience > 0
        trend.stopped = 0 < longest_patience < now - self.committed_at

    def _overdue(
        self, now: float, partition: PartitionProgress, reading: PartitionReading, max_age: float | None
    ) -> float | None:
        """Decide whether a partition has stalled, and if so return the patience that ran out."""
        wait, patience = now - partition.waiting_since, self.patience(partition)
        if self._brief and is_old(reading, max_age):
            committer = partition.committer
            unassigned = committer is self._whole_group and self._members
            if unassigned or committer.committed_at > partition.waiting_since:
                patience = min(patience, max(self._shortest_stall, 1.5 * (committer.interval or 0)))
        partition.stalled = wait > patience
        if partition.stalled and wait >= self._shortest_stall:
            reading.stalled_for = wait
        return patience if partition.stalled else None


def is_old(reading: PartitionReading, max_age: float | None) -> bool:
    """Whether its oldest record is past max_age, or older than rare commits alone would explain."""
    return (reading.age or 0) >= min(FIRST_PATIENCE, max_age or FIRST_PATIENCE)


def has_work(reading: PartitionReading) -> bool:
    """Whether records can be read. A last offset that we have not read may be a transaction's marker."""
    readable = (reading.lag or 0) - reading.held
    return readable > 1 or (readable == 1 and reading.age is not None and not reading.age_estimated)
