"""Turns a run of samples into reports. It does no I/O, and uses only the samples' times."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from guardian.watch.analysis import forecasts
from guardian.watch.analysis.progress import GroupProgress
from guardian.watch.analysis.topic_state import TopicState
from guardian.watch.analysis.verdicts import VerdictDecider
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import GroupSample, Sample
from guardian.watch.scope import Scope

# A window up to this long is a one-shot command's, which cannot wait to measure a group's commit interval.
_MAX_ONE_SHOT_WINDOW = 15.0
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


def _rank(verdict: Verdict, lag: int | None) -> tuple[int, int]:
    if verdict is Verdict.NO_MEMBERS and lag == 0:  # A finished job needs no attention.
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
    """For each sample: `observe` it, add the records that were read to `topic_states`, then call `report`."""

    def __init__(self, scope: Scope, window: float) -> None:
        self.topic_states: dict[str, TopicState] = {}
        self._unreadable: dict[str, TopicState] = {}
        self._scope = scope
        self._window = window
        self._groups: dict[str, tuple[GroupProgress, VerdictDecider]] = {}
        self._verdicts: dict[str, Verdict] = {}

    def observe(self, sample: Sample) -> None:
        known, replaced = self.topic_states, set()
        # A topic that cannot be read for now keeps what is known of its arrivals.
        unreadable = {problem.topic for problem in sample.problems}
        known |= self._unreadable
        self._unreadable = {name: known[name] for name in known.keys() - sample.topics if name in unreadable}
        self.topic_states = {}
        for name, topic in sample.topics.items():
            topic_state = known.get(name)
            if topic_state is None or not topic_state.continues(topic):
                topic_state = TopicState()
                replaced.add(name)
            topic_state.observe(topic, sample, self._window)
            self.topic_states[name] = topic_state
        for progress, _ in self._groups.values() if replaced else ():
            progress.forget(replaced)

    def interrupt(self) -> None:
        """Samples were missed. That time does not count towards a stall."""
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
            return not self._scope.is_priority(name), _rank(verdict, lag), name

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
            self._read_group(sample.at, name, group, unreadable.get(name, ()))
            for name, group in sample.groups.items()
        ]
        self._verdicts = {group.group: group.verdict for group in groups}
        return Report(sample.wall, sorted(groups, key=worst_first), sample.problems)

    def rewinds(self, sample: Sample) -> dict[str, int]:
        """After `report`: the records by which each group's offsets went back in this sample."""
        deciders = {name: self._groups[name][1] for name in sample.groups}
        return {name: each.rewound for name, each in deciders.items() if each.rewound_at == sample.at}

    def _read_group(
        self, now: float, name: str, sample: GroupSample, unreadable: Collection[str]
    ) -> GroupReading:
        group = GroupReading(name, state=sample.state, kind=sample.kind, members=sample.members)
        for topic in sorted({*sample.commits, *unreadable}):
            commits = sample.commits.get(topic, {})
            if topic in unreadable:
                partitions = []
            elif topic_state := self.topic_states.get(topic):
                partitions = topic_state.measure(commits)
            else:
                assigned = (n for member in sample.members or () for n in member.assignment.get(topic, ()))
                partitions = [
                    PartitionReading(n, commits[n].offset if n in commits else None)
                    for n in sorted({*commits, *assigned})
                ]
            group.topics.append(TopicReading(topic, partitions, max_age=self._scope.limit(name, topic)))

        progress, decider = self._groups.get(name) or self._add_group(name)
        trend = progress.observe(now, group.topics, sample.owners)
        decider.observe(now, group, trend)
        if decider.has_no_consumer and trend.watched_for:
            _set_zero_drain(group)

        forecasts.add_up_group(group)
        growing = decider.direction == 1 or decider.has_no_consumer
        forecasts.forecast(group, self.topic_states, growing=growing, shrinking=decider.direction == -1)
        group.verdict, group.evidence = decider.decide(now, group, trend)
        return group

    def _add_group(self, name: str) -> tuple[GroupProgress, VerdictDecider]:
        window, one_shot = self._window, self._window <= _MAX_ONE_SHOT_WINDOW
        # Below the window, so that a one-shot command sees a stall by its last sample.
        shortest_stall = max(8.0, 0.9 * window)
        progress = GroupProgress(0.8 * window, window / 4, shortest_stall=shortest_stall, one_shot=one_shot)
        self._groups[name] = progress, VerdictDecider(window, one_shot=one_shot)
        return self._groups[name]


def _set_zero_drain(group: GroupReading) -> None:
    """A group with no consumer has a drain rate of 0, and no stalls."""
    for topic in group.topics:
        for part in topic.partitions:
            part.stalled_for = None
            if part.lag is not None and part.produce_rate is not None:
                part.drain_rate, part.growth = 0.0, part.produce_rate
