"""One verdict for a group, and a sentence of evidence."""

import math
from collections import deque
from collections.abc import Callable

from guardian.watch import formatting
from guardian.watch.analysis import forecasts
from guardian.watch.analysis.partition_progress import INITIAL_STALL_TIMEOUT, has_work
from guardian.watch.analysis.progress import Trend
from guardian.watch.readings import GroupReading, PartitionReading, Totals, Verdict

_LOSS_HORIZON = 86400.0  # A loss further off than this stays out of the evidence.
_STEADY_GROWTH = 0.25  # Growth within this fraction of the drain rate can count as steady.
_SMALL_CHANGE = 0.25  # A backlog that has grown by less than this fraction of itself is steady once it holds.
_NEED_MEMBERS = ("consumer", "streams", "share")  # Only a classic group can commit with no members.


class VerdictDecider:
    """Decides one group's verdict. It keeps state, so that the verdict changes only on clear evidence."""

    def __init__(self, window: float, *, one_shot: bool) -> None:
        self._window, self._one_shot = window, one_shot
        self.has_no_consumer = False  # No members, and nobody commits from outside the group either.
        self._had_members = self._was_empty = False
        self._outside_commits = 0  # Since it last had members.
        self._outside_commit_at = -math.inf
        self.direction: int | None = None  # 1 while the lag grows, -1 while it shrinks, 0 while it holds.
        self._course = 0  # The last direction, until the lag has held for long enough to count as steady.
        self._steady_backlog = math.inf  # The backlog from which that course started, or the least since.
        self._moved_at = self._measured_at = self.rewound_at = self._lost_at = -math.inf
        self.rewound = 0
        self._loss = ""
        self._stale = False  # Its age is past max_age even just after a commit.
        self._backlogs: deque[tuple[float, float]] = deque(maxlen=11)  # Time and backlog, once a window.

    def observe(self, now: float, group: GroupReading, trend: Trend) -> None:
        if group.members:
            self._had_members, self._outside_commits, self._outside_commit_at = True, 0, -math.inf
        elif trend.advanced and self._was_empty:
            self._outside_commits += 1
            self._outside_commit_at = now
        # Kafka resets only an empty share group. In another, a failover delivers some records again.
        if trend.rewound and (group.kind != "share" or self._was_empty or not group.members):
            self.rewound_at, self.rewound = now, trend.rewound
            self.direction = None
            self._backlogs.clear()
        self._was_empty = group.members == []
        self.has_no_consumer = self._was_empty and self._is_abandoned(now, group, trend)
        self._update_direction(now, trend)

    def _is_abandoned(self, now: float, group: GroupReading, trend: Trend) -> bool:
        """Whether an empty group has no consumer, and not one that assigns its partitions by hand."""
        parts = (part for topic in group.topics for part in topic.partitions)
        if self._outside_commits > 1:  # Once may be a reset of its offsets.
            return trend.stopped and any(part.stalled_for for part in parts)
        if now - self._outside_commit_at < INITIAL_STALL_TIMEOUT:
            return False
        if self._had_members or group.kind in _NEED_MEMBERS or trend.stopped:
            return True
        waiting = [part for part in parts if has_work(part)]
        if waiting:  # No job that keeps up leaves records this old, however rarely it commits.
            return any((part.age or 0) >= INITIAL_STALL_TIMEOUT for part in waiting)
        return self._one_shot or trend.watched_for >= INITIAL_STALL_TIMEOUT

    def _update_direction(self, now: float, trend: Trend) -> None:
        """Decide the direction. Growth must exceed the noise to start one, and a third of the noise to keep it."""
        if trend.growth is None:
            if now - self._measured_at > self._window:
                self.direction = None
            return
        self._measured_at = now
        if not self._backlogs or now - self._backlogs[-1][0] >= self._window:
            self._backlogs.append((now, trend.backlog))
        if not trend.behind:
            self.direction = 0
        elif trend.growth < -trend.noise / (3 if self.direction == -1 else 1):
            self.direction = -1
        elif trend.growth > trend.noise / (3 if self.direction == 1 else 1) or self._grows_slowly(trend):
            self.direction = 1
        elif abs(trend.growth) <= _STEADY_GROWTH * trend.drain_rate:
            self.direction = 0  # With more growth than that, it is too early to call the lag steady.
        self._update_course(now, trend)

    def _update_course(self, now: float, trend: Trend) -> None:
        """A lag also holds for a while as it turns. The more it has grown, the longer it must hold."""
        held, gained = now - self._moved_at, trend.backlog - self._steady_backlog
        has_settled = held > self._window and held * trend.drain_rate >= gained
        if self.direction:
            self._course, self._moved_at = self.direction, now
        elif not trend.behind or has_settled or abs(gained) < _SMALL_CHANGE * trend.backlog:
            self._course = 0
        self._steady_backlog = min(self._steady_backlog, trend.backlog) if self._course else trend.backlog

    def _grows_slowly(self, trend: Trend) -> bool:
        """Whether the backlog grew over the last ten windows, though too slowly to show in one."""
        if len(self._backlogs) < 11:
            return False
        first, middle, last = (self._backlogs[index][1] for index in (0, 5, 10))
        return min(middle - first, last - middle) > trend.noise * self._window

    def decide(self, now: float, group: GroupReading, trend: Trend) -> tuple[Verdict, str]:
        limit = 0.8 if self._stale else 1  # Hysteresis.
        self._stale = any(
            topic.age - trend.since_commit >= limit * topic.max_age
            for topic in group.topics
            if topic.age and topic.max_age
        )
        # One lost offset is as likely the marker that followed the last record.
        if lost := [(t.topic, p) for t in group.topics for p in t.partitions if p.lost > 1]:
            total = sum(p.lost for topic in group.topics for p in topic.partitions)
            where = formatting.listing([f"{topic}/{part.partition}" for topic, part in lost])
            # The first sample may have fallen between a commit and a deletion, so its loss is not remembered.
            if trend.watched_for:
                self._lost_at = now
            self._loss = f"{formatting.records(total)} of {where} were deleted before they were read."
        if lost or now - self._lost_at <= self._window:
            return Verdict.LOSING_DATA, self._loss
        if now - self.rewound_at <= self._window:
            ago = formatting.duration(now - self.rewound_at)
            rewind = f"Its offsets went back by {formatting.records(self.rewound)} {ago} ago."
            return Verdict.REWOUND, rewind + _describe_forecasts(group)
        if trend.stalled and (stalled := _partition_names(group, lambda p: p.stalled_for is not None)):
            return Verdict.STALLED, _describe_stall(group, stalled) + _describe_forecasts(group)
        if self.has_no_consumer:
            unknown_lag = f" {_describe_unknown_lag(group)}".rstrip() if group.topics else ""
            empty = f"No consumer is in the group, and {_describe_lag(group)}."
            return Verdict.NO_MEMBERS, empty + unknown_lag + _describe_forecasts(group)

        if self.direction == 1:
            capacity = group.capacity_needed
            needed = f" It needs {capacity:.1f}x today's drain rate." if capacity else ""
            return Verdict.FALLING_BEHIND, _describe_rates(group) + needed + _describe_forecasts(group)
        if unknown_lag := _describe_unknown_lag(group):
            return Verdict.UNKNOWN, unknown_lag
        if self._was_empty and not self._outside_commits and group.lag and not _describe_transaction(group):
            unseen = "It has no members, but a job that assigns partitions by hand may yet commit"
            return Verdict.UNKNOWN, f"{unseen}; {_describe_lag(group)}.{_describe_forecasts(group)}"
        if self.direction == -1:
            done = group.time_to_drain
            ending = f" Done in {formatting.duration(done)}." if done else ""
            return Verdict.CATCHING_UP, _describe_rates(group) + ending + _describe_forecasts(group)
        if held := _describe_transaction(group):
            return Verdict.HEALTHY, held
        if group.lag == 0:
            return Verdict.HEALTHY, "It has read everything."
        if self.direction == 0 and (self._stale or self._course == 1):
            behind = f"It is not catching up, and {_describe_lag(group)}."
            return Verdict.FALLING_BEHIND, behind + _describe_forecasts(group)
        if self.direction == 0 and self._course == -1:
            holding = f"Its lag has stopped shrinking, and {_describe_lag(group)}."
            return Verdict.CATCHING_UP, holding + _describe_forecasts(group)
        if self.direction == 0:
            return Verdict.HEALTHY, f"It keeps pace, and {_describe_lag(group)}.{_describe_forecasts(group)}"
        watched = formatting.duration(trend.watched_for)
        seen = f"Too few commits in {watched}" if trend.watched_for else "One sample is too few"
        return Verdict.UNKNOWN, f"{seen} to show a trend; {_describe_lag(group)}.{_describe_forecasts(group)}"


def _partition_names(group: GroupReading, test: Callable[[PartitionReading], bool]) -> list[str]:
    """The names of the partitions that pass `test`."""
    return [f"{topic.topic}/{p.partition}" for topic in group.topics for p in filter(test, topic.partitions)]


def _describe_lag(of: Totals) -> str:
    if not of.lag:
        return "its lag is unknown" if of.lag is None else "nothing is waiting"
    oldest = f", the oldest for {formatting.age(of.age, of.age_estimated)}" if of.age else ""
    return f"{formatting.records(of.lag)} {'waits' if of.lag == 1 else 'wait'}{oldest}"


def _describe_rates(group: GroupReading) -> str:
    if group.growth is None:
        return f"Its rates are being measured again; {_describe_lag(group)}."
    produce, drain = formatting.rate(group.produce_rate), formatting.rate(group.drain_rate)
    return f"{produce}/s come in and {drain}/s go out."


def _describe_stall(group: GroupReading, stalled: list[str]) -> str:
    parts = [p for topic in group.topics for p in topic.partitions]
    stalled_for = formatting.duration(min(p.stalled_for for p in parts if p.stalled_for is not None))
    assigned = {topic for member in group.members or () for topic in member.assignment}
    stalled_topics = [topic.topic for topic in group.topics if any(p.stalled_for for p in topic.partitions)]
    if assigned and assigned.isdisjoint(stalled_topics):
        names = formatting.listing(stalled_topics)
        return f"No member reads {names}. If that is meant, delete the group's offsets there."
    if len(stalled) == len(parts):
        return f"Nothing was committed in {stalled_for}, and {_describe_lag(group)}."
    stuck, stuck_totals = [p for p in parts if p.stalled_for is not None], Totals()
    forecasts.add_up(stuck_totals, stuck)
    lag = _describe_lag(stuck_totals)
    if len(stuck) == 1:
        return f"{stalled[0]} has stood at offset {stuck[0].committed} for {stalled_for}, and {lag}."
    return f"{formatting.listing(stalled)} have not moved in {stalled_for}, and {lag}."


def _describe_unknown_lag(group: GroupReading) -> str:
    """Why some of the lag is unknown, or an empty string."""
    if not group.topics:
        return "It has no commits and no assigned partitions."
    if unread := [topic.topic for topic in group.topics if not topic.partitions]:
        return f"Its commits on {formatting.listing(unread)} could not be read."
    if not (unknown := _partition_names(group, lambda p: p.lag is None)):
        return ""
    if unread := _partition_names(group, lambda p: p.end is None):
        return f"The end of {formatting.listing(unread)} could not be read."
    if uncommitted := _partition_names(group, lambda p: p.lag is None and p.committed is None):
        return f"There is no commit yet for {formatting.listing(uncommitted)}, so the lag there is unknown."
    return f"The commit of {formatting.listing(unknown)} is past the end: the log was truncated or recreated."


def _describe_transaction(group: GroupReading) -> str:
    """Name an open transaction when it, and not the group, is the cause of most of the lag."""
    held = sum([p.held for topic in group.topics for p in topic.partitions if p.held and p.held == p.lag])
    if not held or held < (group.lag or 0) / 2:
        return ""
    where = formatting.listing(_partition_names(group, lambda p: 0 < p.held == p.lag))
    return f"An open transaction holds back {formatting.records(held)} of {where}; the group has read all before it."


def _describe_forecasts(group: GroupReading) -> str:
    text = ""
    if group.time_to_max_age == 0:
        text = f" It is past its max_age of {formatting.duration(group.max_age)}."
    elif group.time_to_max_age is not None:
        text = f" It passes max_age in {formatting.duration(group.time_to_max_age)}."
    if group.time_to_loss is not None and group.time_to_loss < _LOSS_HORIZON:
        when = f"in {formatting.duration(group.time_to_loss)}" if group.time_to_loss else "at any moment"
        text += f" Retention may delete unread records {when}."
    if (group.age or 0) > 10:
        gaps = [(t.topic, p) for t in group.topics for p in t.partitions if p.finished and p.age == group.age]
        for topic, part in gaps[:1]:
            text += f" An unfinished record holds the commit of {topic}/{part.partition}."
    return text
