"""Asks Kafka and returns a report. To follow one, read `Watcher.read`, then `Tracker._read`."""

from dataclasses import replace
from typing import Self

from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.watch.ages import Ages
from guardian.watch.directory import Directory
from guardian.watch.readings import Report
from guardian.watch.retentions import Retentions
from guardian.watch.sample import GroupSample, Problem, Sample
from guardian.watch.sampler import Sampler
from guardian.watch.scope import Scope, literal, not_found
from guardian.watch.tracker import Tracker
from guardian.wire.signals import is_signal_group

WINDOW = 60.0
AGE_BUDGET = 1.0


class Watcher:
    """For one thread. Each `read` takes one sample, and rates come from the samples of the last `window`.

    With `survey`, topics that no group reads are sampled too. An `age_budget` of 0 reads no records.
    """

    def __init__(
        self,
        kafka: Settings,
        scope: Scope,
        *,
        window: float = WINDOW,
        age_budget: float = AGE_BUDGET,
        survey: bool = False,
        timeout: float = 5.0,
    ) -> None:
        self._scope = scope
        self._survey = survey
        self._sampler = Sampler(kafka, timeout=timeout)
        self._directory = Directory(self._sampler)
        self._retentions = Retentions(self._sampler)
        self._ages = Ages(kafka, self._sampler, scope, age_budget) if age_budget else None
        self._tracker = Tracker(scope, window)
        self.cluster = Sample(0, 0)  # The last sample's topics and brokers, without its groups.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, *, ages: bool = True) -> Report:
        """Raises GuardianError if the cluster does not answer. `ages=False` reads no records this once."""
        try:
            sample = self._sample()
        except GuardianError:
            self._tracker.interrupt()
            raise
        self._tracker.observe(sample)
        self._retentions.learn(sample, self._tracker.backlogs)
        if self._ages and ages:
            self._ages.learn(sample, self._tracker)
        sample.problems.sort(key=lambda problem: (problem.minor, problem.message))
        self.cluster = Sample(sample.at, sample.wall, topics=sample.topics, brokers=sample.brokers)
        return self._tracker.report(sample)

    def close(self) -> None:
        if self._ages:
            self._ages.close()
        self._sampler.close()

    def _sample(self) -> Sample:
        scope = self._scope
        problems: list[Problem] = []
        listed: dict[str, GroupSample | None] = {}
        others: dict[str, GroupSample] = {}
        if not literal(scope.groups):  # Named groups on named topics need no listing, and the fewest rights.
            listed = self._directory.consumer_groups(problems)
            others = self._directory.other_groups()
        names = {name for name in listed | others if scope.has_group(name) and not is_signal_group(name)}
        topics = list(dict.fromkeys(scope.topics)) if literal(scope.topics) else None
        known = {name: group for name, group in (listed | others).items() if group}
        sample = self._sampler.sample(
            dict.fromkeys(names | scope.named, topics),
            keep=scope.has_topic,
            empty=known,
            survey=self._survey and topics is None,
        )
        for name in known.keys() & sample.groups.keys():
            sample.groups[name] = replace(known[name], commits=sample.groups[name].commits)
        sample.problems += problems
        self._sift(sample, others)
        return sample

    def _sift(self, sample: Sample, others: dict[str, GroupSample]) -> None:
        """Drop the groups that have nothing to show, and say so where someone expects them."""
        scope, named = self._scope, self._scope.named
        missing = []
        for name, group in list(sample.groups.items()):
            if group.commits:
                if group.state == "dead":  # It is of a kind that this client cannot describe.
                    group.state = None
                continue
            if name in others:
                if not scope.topics:
                    message = f"{name} is a {group.kind} group with no commits: that kind is not read"
                    sample.problems.append(Problem(message, group=name, minor=True))
            elif name in named and group.state == "dead":
                missing.append(name)
            elif name in named or (group.members and not scope.topics):
                continue
            del sample.groups[name]
        if missing:
            known = self._directory.consumer_groups([])
            sample.problems += [not_found(name, known) for name in sorted(missing)]
