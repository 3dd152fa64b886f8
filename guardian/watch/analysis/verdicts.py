"""One verdict for a group, and a sentence of evidence."""

import math
from collections import deque
from collections.abc import Callable

from guardian.watch import formatting
from guardian.watch.analysis import forecasts
from guardian.watch.analysis.progress import FIRST_PATIENCE, Trend, has_work
from guardian.watch.readings import GroupReading, PartitionReading, Totals, Verdict

_WORTH_SAYING = 86400.0  # Retention further off than this stays out of the evidence.
_LEVEL = 0.25  # Of the drain rate.
_NEED_MEMBERS = ("consumer", "streams", "share")  # A job that assigns by hand makes a classic group.


class Judge:
    """Remembers enough of one group that its verdict changes only on clear evidence."""

    def __init__(self, window: float, *, brief: bool) -> None:
        self._window, self._brief = window, brief
        self.unattended = False  # No members, and nobody commits from outside the group either.
        self._had_members = self._was_empty = False
        self._outside_commits = 0  # Since it last had members.
        self._outside_commit_at = -math.inf
        self.direction: int | None = None  # 1 while the lag grows, -1 while it shrinks, 0 while it holds.
        self._measured_at = self._rewound_at = self._lost_at = -math.inf
        self._rewound = 0
        self._loss = ""
        self._stale = False
        self._backlogs: deque[tuple[float, float]] = deque(maxlen=11)  # One for each window.

    def weigh(self, now: float, group: GroupReading, trend: Trend) -> None:
        if group.members:
            self._had_members, self._outside_commits, self._outside_commit_at = True, 0, -math.inf
        elif trend.advanced and self._was_empty:
            self._outside_commits += 1
            self._outside_commit_at = now
        # Kafka resets only an empty share group. In another, a failover delivers some records again.
        if trend.rewound and (group.kind != "share" or self._was_empty or not group.members):
            self._rewound_at, self._rewound = now, trend.rewound
            self.direction = None
            self._backlogs.clear()
        self._was_empty = group.members == []
        self.unattended = self._was_empty and self._abandoned(now, group, trend)
        self._weigh_growth(now, trend)

    def _abandoned(self, now: float, group: GroupReading, trend: Trend) -> bool:
        """Whether an empty group has no consumer, and not one that assigns its partitions by hand."""
        parts = (part for topic in group.topics for part in topic.partitions)
        if self._outside_commits > 1:  # Once may be a reset of its offsets.
            return trend.stopped and any(part.stalled_for for part in parts)
        if now - self._outside_commit_at < FIRST_PATIENCE:
            return False
        if self._had_members or group.kind in _NEED_MEMBERS or trend.stopped:
            return True
        waiting = [part for part in parts if has_work(part)]
        if self._brief:  # It cannot wait for a commit at every group that was ever abandoned.
            return not waiting or any((part.age or 0) >= FIRST_PATIENCE for part in waiting)
        return not waiting and trend.watched >= FIRST_PATIENCE

    def _weigh_growth(self, now: float, trend: Trend) -> None:
        """Decide the direction. It takes all of the noise to start one, and a third of it to keep it."""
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
        elif trend.growth > trend.noise / (3 if self.direction == 1 else 1) or self._creeping(trend):
            self.direction = 1
        elif abs(trend.growth) <= _LEVEL * trend.drain_rate:  # Otherwise it is too early to call it steady.
            self.direction = 0

    def _creeping(self, trend: Trend) -> bool:
        """Growth too slow for one window to show still shows over ten."""
        if len(self._backlogs) < 11:
            return False
        first, middle, last = (self._backlogs[index][1] for index in (0, 5, 10))
        return min(middle - first, last - middle) > trend.noise * self._window

    def decide(self, now: float, group: GroupReading, trend: Trend) -> tuple[Verdict, str]:
        limit = 0.8 if self._stale else 1
        self._stale = any(
            topic.age - trend.since_commit >= limit * topic.max_age
            for topic in group.topics
            if topic.age and topic.max_age
        )
        # One lost offset is as likely the marker that followed the last record.
        if lost := [(t.topic, p) for t in group.topics for p in t.partitions if p.lost > 1]:
            total = sum(p.lost for topic in group.topics for p in topic.partitions)
            where = formatting.listing([f"{topic}/{part.partition}" for topic, part in lost])
            if trend.watched:  # The next sample may show that the first had met a commit and a deletion.
                self._lost_at = now
            self._loss = f"{formatting.records(total)} of {where} were deleted before they were read."
        if lost or now - self._lost_at <= self._window:
            return Verdict.LOSING_DATA, self._loss
        if now - self._rewound_at <= self._window:
            ago = formatting.duration(now - self._rewound_at)
            went = f"Its offsets went back by {formatting.records(self._rewound)} {ago} ago."
            return Verdict.REWOUND, went + _outlook(group)
        if trend.stalled and (stalled := _where(group, lambda p: p.stalled_for is not None)):
            return Verdict.STALLED, _stall(group, stalled) + _outlook(group)
        if self.unattended:
            blind = f" {_blind(group)}".rstrip() if group.topics else ""
            empty = f"No consumer is in the group, and {_waiting(group)}."
            return Verdict.NO_MEMBERS, empty + blind + _outlook(group)

        if self.direction == 1:
            return Verdict.FALLING_BEHIND, _flow(group) + _need(group) + _outlook(group)
        if blind := _blind(group):
            return Verdict.UNKNOWN, blind
        if self._was_empty and not self._outside_commits and group.lag and not _held(group):
            unseen = "It has no members, but a job that assigns partitions by hand may yet commit"
            return Verdict.UNKNOWN, f"{unseen}; {_waiting(group)}.{_outlook(group)}"
        if self.direction == -1:
            done = group.time_to_drain
            ending = f" Done in {formatting.duration(done)}." if done else ""
            return Verdict.CATCHING_UP, _flow(group) + ending + _outlook(group)
        if held := _held(group):
            return Verdict.HEALTHY, held
        if self._stale and self.direction == 0:
            return Verdict.FALLING_BEHIND, f"It is not catching up, and {_waiting(group)}.{_outlook(group)}"
        if group.lag == 0:
            return Verdict.HEALTHY, "It has read everything."
        if self.direction == 0:
            return Verdict.HEALTHY, f"It keeps pace, and {_waiting(group)}.{_outlook(group)}"
        seen = (
            f"Too few commits in {formatting.duration(trend.watched)}"
            if trend.watched
            else "One sample is too few"
        )
        return Verdict.UNKNOWN, f"{seen} to show a trend; {_waiting(group)}.{_outlook(group)}"


def _where(group: GroupReading, test: Callable[[PartitionReading], bool]) -> list[str]:
    return [f"{topic.topic}/{p.partition}" for topic in group.topics for p in filter(test, topic.partitions)]


def _waiting(of: Totals) -> str:
    if not of.lag:
        return "its lag is unknown" if of.lag is None else "nothing is waiting"
    oldest = f", the oldest for {formatting.age(of.age, of.age_estimated)}" if of.age else ""
    return f"{formatting.records(of.lag)} {'waits' if of.lag == 1 else 'wait'}{oldest}"


def _flow(group: GroupReading) -> str:
    if group.growth is None:
        return f"Its rates are being measured again; {_waiting(group)}."
    return (
        f"{formatting.rate(group.produce_rate)}/s come in and {formatting.rate(group.drain_rate)}/s go out."
    )


def _need(group: GroupReading) -> str:
    return f" It needs {group.capacity_needed:.1f}x today's drain rate." if group.capacity_needed else ""


def _stall(group: GroupReading, stalled: list[str]) -> str:
    parts = [p for topic in group.topics for p in topic.partitions]
    silence = formatting.duration(min(p.stalled_for for p in parts if p.stalled_for is not None))
    assigned = {topic for member in group.members or () for topic in member.assignment}
    standing = [topic.topic for topic in group.topics if any(p.stalled_for for p in topic.partitions)]
    if assigned and assigned.isdisjoint(standing):
        return f"No member reads {formatting.listing(standing)}. If that is meant, delete the group's offsets there."
    if len(stalled) == len(parts):
        return f"Nothing was committed in {silence}, and {_waiting(group)}."
    stuck, there = [p for p in parts if p.stalled_for is not None], Totals()
    forecasts.add_up(there, stuck)
    if len(stuck) == 1:
        return f"{stalled[0]} has stood at offset {stuck[0].committed} for {silence}, and {_waiting(there)}."
    return f"{formatting.listing(stalled)} have not moved in {silence}, and {_waiting(there)}."


def _blind(group: GroupReading) -> str:
    if not group.topics:
        return "It has no commits and no assigned partitions."
    if unread := [topic.topic for topic in group.topics if not topic.partitions]:
        return f"Its commits on {formatting.listing(unread)} could not be read."
    if not (
        unknown := [f"{t.topic}/{p.partition}" for t in group.topics for p in t.partitions if p.lag is None]
    ):
        return ""
    if unread := _where(group, lambda p: p.end is None):
        return f"The end of {formatting.listing(unread)} could not be read."
    if uncommitted := _where(group, lambda p: p.lag is None and p.committed is None):
        return f"There is no commit yet for {formatting.listing(uncommitted)}, so the lag there is unknown."
    return f"The commit of {formatting.listing(unknown)} is past the end: the log was truncated or recreated."


def _held(group: GroupReading) -> str:
    """Name an open transaction when it, and not the group, is the cause of most of the lag."""
    held = sum([p.held for topic in group.topics for p in topic.partitions if p.held and p.held == p.lag])
    if not held or held < (group.lag or 0) / 2:
        return ""
    where = formatting.listing(_where(group, lambda p: 0 < p.held == p.lag))
    return f"An open transaction holds back {formatting.records(held)} of {where}; the group has read all before it."


def _outlook(group: GroupReading) -> str:
    outlook = ""
    if group.time_to_max_age == 0:
        outlook = f" It is past its max_age of {formatting.duration(group.max_age)}."
    elif group.time_to_max_age is not None:
        outlook = f" It passes max_age in {formatting.duration(group.time_to_max_age)}."
    if group.time_to_loss is not None and group.time_to_loss < _WORTH_SAYING:
        when = f"in {formatting.duration(group.time_to_loss)}" if group.time_to_loss else "at any moment"
        outlook += f" Retention may delete unread records {when}."
    if (group.age or 0) > 10:
        gaps = [(t.topic, p) for t in group.topics for p in t.partitions if p.finished and p.age == group.age]
        for topic, part in gaps[:1]:
            outlook += f" An unfinished record holds the commit of {topic}/{part.partition}."
    return outlook
