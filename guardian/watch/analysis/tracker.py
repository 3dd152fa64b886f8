"""Turns a run of samples into reports. It does no I/O, and knows no time but that of the samples."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from guardian.watch.analysis import forecasts
from guardian.watch.analysis.backlog import Backlog
from guardian.watch.analysis.progress import GroupProgress
from guardian.watch.analysis.verdicts import Judge
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import GroupSample, Sample
from guardian.watch.scope import Scope

# A window up to this long is a one-shot command's, which cannot wait to learn a group's commit interval.
_BRIEF = 15.0
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


def _rank(verdict: Verdict, lag: int | None) -> tuple[int, int]:
    if verdict is Verdict.NO_MEMBERS and lag == 0:  # A finished job is nobody's trouble.
        return len(_RANKS), 0
    return _RANKS[verdict], -(lag or 0)


def worst_first(group: GroupReading) -> tuple[tuple[int, int], str]:
    return _rank(group.verdict, group.lag), group.group


@contextmanager
def _without_gc() -> Iterator[None]:
    """A large report is 100,000 objects and no garbage. Searching them for cycles would double its cost."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Tracker:
    """For each sample: `observe` it, teach the `backlogs` the heads that were read, then `report`."""

    def __init__(self, scope: Scope, window: float) -> None:
        self.backlogs: dict[str, Backlog] = {}
        self._unreadable: dict[str, Backlog] = {}
        self._scope = scope
        self._window = window
        self._groups: dict[str, tuple[GroupProgress, Judge]] = {}
        self._verdicts: dict[str, Verdict] = {}

    def observe(self, sample: Sample) -> None:
        known, replaced = self.backlogs, set()
        # A topic that cannot be read for now keeps what is known of its arrivals.
        unreadable = {problem.topic for problem in sample.problems}
        known |= self._unreadable
        self._unreadable = {name: known[name] for name in known.keys() - sample.topics if name in unreadable}
        self.backlogs = {}
        for name, topic in sample.topics.items():
            backlog = known.get(name)
            if backlog is None or not backlog.continues(topic):
                backlog = Backlog()
                replaced.add(name)
            backlog.observe(topic, sample, self._window)
            self.backlogs[name] = backlog
        for progress, _ in self._groups.values() if replaced else ():
            progress.forget(replaced)

    def interrupt(self) -> None:
        """Samples were missed. The groups are not blamed for having stood still meanwhile."""
        for progress, _ in self._groups.values():
            progress.interrupt()

    def by_urgency(self, sample: Sample) -> list[str]:
        """The groups in the order in which their ages are worth reading: named ones, then the worst."""

        def urgency(name: str) -> tuple[bool, tuple[int, int], str]:
            group = sample.groups[name]
            verdict = self._verdicts.get(name, Verdict.NO_MEMBERS if group.members == [] else Verdict.UNKNOWN)
            lag = 0
            for topic, commits in group.commits.items():
                logs = sample.topics[topic].logs if topic in sample.topics else {}
                for number, commit in commits.items():
                    if log := logs.get(number):
                        lag += log.end - commit.offset
                        if commit.offset < log.start:
                            verdict = Verdict.LOSING_DATA
            return not self._scope.favours(name), _rank(verdict, lag), name

        return sorted(sample.groups, key=urgency)

    @_without_gc()
    def report(self, sample: Sample) -> Report:
        unreadable: defaultdict[str | None, list[str]] = defaultdict(list)  # Topics, by group.
        for problem in sample.problems:
            unreadable[problem.group] += [problem.topic] if problem.topic and not problem.minor else []
        for name in self._groups.keys() - sample.groups:
            if name in unreadable:
                self._groups[name][0].interrupt()
            else:
                del self._groups[name]
        groups = [
            self._read(sample.at, name, group, unreadable.get(name, ()))
            for name, group in sample.groups.items()
        ]
        self._verdicts = {group.group: group.verdict for group in groups}
        return Report(sample.wall, sorted(groups, key=worst_first), sample.problems)

    def _read(self, now: float, name: str, sample: GroupSample, unreadable: Collection[str]) -> GroupReading:
        group = GroupReading(name, state=sample.state, kind=sample.kind, members=sample.members)
        for topic in sorted({*sample.commits, *unreadable}):
            commits = sample.commits.get(topic, {})
            if topic in unreadable:
                partitions = []
            elif backlog := self.backlogs.get(topic):
                partitions = backlog.measure(commits)
            else:
                assigned = (n for member in sample.members or () for n in member.assignment.get(topic, ()))
                partitions = [
                    PartitionReading(n, commits[n].offset if n in commits else None)
                    for n in sorted({*commits, *assigned})
                ]
            group.topics.append(TopicReading(topic, partitions, max_age=self._scope.limit(name, topic)))

        progress, judge = self._groups.get(name) or self._start(name)
        trend = progress.observe(now, group.topics, sample.owners)
        judge.weigh(now, group, trend)
        if judge.unattended and trend.watched:
            _stand_still(group)

        forecasts.add_up_group(group)
        growing = judge.direction == 1 or judge.unattended
        forecasts.forecast(group, self.backlogs, growing=growing, shrinking=judge.direction == -1)
        group.verdict, group.evidence = judge.decide(now, group, trend)
        return group

    def _start(self, name: str) -> tuple[GroupProgress, Judge]:
        window, brief = self._window, self._window <= _BRIEF
        stall = max(8.0, 0.9 * window)  # So that it ends within the last sample of a one-shot command.
        progress = GroupProgress(0.8 * window, window / 4, shortest_stall=stall, brief=brief)
        self._groups[name] = progress, Judge(window, brief=brief)
        return self._groups[name]


def _stand_still(group: GroupReading) -> None:
    """Where nobody reads, nothing drains and nobody has stalled."""
    for topic in group.topics:
        for part in topic.partitions:
            part.stalled_for = None
            if part.lag is not None and part.produce_rate is not None:
                part.drain_rate, part.growth = 0.0, part.produce_rate
