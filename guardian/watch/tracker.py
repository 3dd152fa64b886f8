"""Turns a run of samples into reports. It does no I/O, and knows no time but that of the samples."""

from collections import defaultdict

from guardian.watch import forecasts
from guardian.watch.backlog import Backlog
from guardian.watch.motion import Motion
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import GroupSample, Sample
from guardian.watch.scope import Scope
from guardian.watch.verdicts import Judge

_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


def _rank(verdict: Verdict, lag: int | None) -> tuple[int, int]:
    if verdict is Verdict.NO_MEMBERS and lag == 0:  # A finished job is nobody's trouble.
        return len(_RANKS), 0
    return _RANKS[verdict], -(lag or 0)


def worst_first(group: GroupReading) -> tuple[tuple[int, int], str]:
    return _rank(group.verdict, group.lag), group.group


class Tracker:
    """For each sample: `observe` it, teach the `backlogs` the heads that were read, then `report`."""

    def __init__(self, scope: Scope, window: float) -> None:
        self.backlogs: dict[str, Backlog] = {}
        self._scope = scope
        self._window = window
        self._groups: dict[str, tuple[Motion, Judge]] = {}
        self._verdicts: dict[str, Verdict] = {}

    def observe(self, sample: Sample) -> None:
        known, self.backlogs = self.backlogs, {}
        for name, topic in sample.topics.items():
            backlog = known.get(name)
            if backlog is None or not backlog.continues(topic):
                backlog = Backlog()
                for motion, _ in self._groups.values():
                    motion.forget(name)
            backlog.observe(topic, sample, self._window)
            self.backlogs[name] = backlog

    def interrupt(self) -> None:
        """Samples were missed. Rates and silences that spanned the hole would blame the groups for it."""
        self._groups.clear()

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

    def report(self, sample: Sample) -> Report:
        unreadable = {problem.group for problem in sample.problems}
        self._groups = {
            name: state for name, state in self._groups.items() if name in sample.groups or name in unreadable
        }
        groups = [self._read(sample.at, name, group) for name, group in sample.groups.items()]
        self._verdicts = {group.group: group.verdict for group in groups}
        return Report(sample.wall, sorted(groups, key=worst_first), sample.problems)

    def _read(self, now: float, name: str, sample: GroupSample) -> GroupReading:
        group = GroupReading(name, state=sample.state, kind=sample.kind, members=sample.members)
        assigned: defaultdict[str, list[int]] = defaultdict(list)
        for member in sample.members or ():
            for topic, numbers in member.assignment.items():
                assigned[topic] += numbers
        for topic, commits in sorted(sample.commits.items()):
            if backlog := self.backlogs.get(topic):
                partitions = backlog.measure(commits)
            else:
                numbers = sorted({*commits, *assigned[topic]})
                partitions = [
                    PartitionReading(n, commits[n].offset if n in commits else None) for n in numbers
                ]
            group.topics.append(TopicReading(topic, partitions, max_age=self._scope.limit(name, topic)))

        if name not in self._groups:
            self._groups[name] = Motion(self._window), Judge(self._window)
        motion, judge = self._groups[name]
        trend = motion.observe(now, group, self.backlogs)
        judge.weigh(now, trend)

        every_lag: list[int | None] = []
        for reading in group.topics:
            forecasts.add_up(reading, reading.partitions)
            lags = [partition.lag for partition in reading.partitions]
            reading.skew = forecasts.skew(lags)
            every_lag += lags
        forecasts.add_up(group, group.topics)
        group.skew = forecasts.skew(every_lag)
        growing = judge.direction == 1 or trend.unattended
        forecasts.forecast(group, self.backlogs, growing=growing, shrinking=judge.direction == -1)
        group.verdict, group.evidence = judge.decide(now, group, trend)
        return group
