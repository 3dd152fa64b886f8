"""Asks Kafka and returns a report. To follow one, read `Watcher.read`, then `Tracker._read`."""

from contextlib import suppress
from typing import Self

from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.readings import Report
from guardian.watch.sample import GroupSample, Problem, Sample
from guardian.watch.sampling.ages import Ages
from guardian.watch.sampling.retentions import Retentions
from guardian.watch.sampling.sampler import Sampler
from guardian.watch.scope import Scope, literal, not_found
from guardian.wire.signals import is_signal_group

WINDOW = 60.0
AGE_BUDGET = 1.0
# Groups of other kinds, such as Connect's workers, only elect a leader or share out tasks.
_READERS = ("classic", "consumer", "streams", "share")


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
        self._retentions = Retentions(self._sampler.admin)
        self._ages = Ages(kafka, self._sampler.admin, scope, age_budget) if age_budget else None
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
        scope, directory = self._scope, self._sampler.directory
        self._sampler.begin()
        problems: list[Problem] = []
        names, empty = scope.named, set[str]()
        if not literal(scope.groups):  # Named groups on named topics need no listing, and the fewest rights.
            empty = directory.refresh(problems)
            names |= {name for name in directory.kinds if scope.has_group(name) and not is_signal_group(name)}
        topics = scope.named_topics
        sample = self._sampler.sample(
            dict.fromkeys(names, topics),
            keep=scope.has_topic,
            empty=empty,
            survey=self._survey and topics is None,
        )
        sample.problems += problems
        self._sift(sample)
        return sample

    def _sift(self, sample: Sample) -> None:
        """Drop the groups that have nothing to show, and say so where someone expects them."""
        named, directory = self._scope.named, self._sampler.directory
        missing = []
        for name, group in list(sample.groups.items()):
            if group.commits:
                continue
            if name in named and group.state == "dead":
                missing.append(name)
            elif name in named or (_is_joining(group) and not self._scope.topics):
                continue
            del sample.groups[name]
        if missing and literal(self._scope.groups):
            with suppress(GuardianError):  # It is only for names to suggest.
                directory.refresh([])
        sample.problems += [not_found(name, directory.kinds) for name in sorted(missing)]


def _is_joining(group: GroupSample) -> bool:
    """Whether it has members that are to read some topic, but have no partitions yet."""
    members = group.members or ()
    return group.kind in _READERS and bool(members) and not any(member.assignment for member in members)
