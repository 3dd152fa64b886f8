"""Samples Kafka and returns a report. To see how one is made, read `Watcher.read`, then `Tracker._read_group`."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Self

from guardian.clock import Clock
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.readings import Report
from guardian.watch.sample import GroupSample, Problem, Sample
from guardian.watch.sampling.ages import AgeSampler
from guardian.watch.sampling.retentions import RetentionSampler
from guardian.watch.sampling.sampler import Sampler
from guardian.watch.scope import Scope, all_literal, not_found
from guardian.wire.signals import is_signal_group

WINDOW = 60.0
AGE_BUDGET = 1.0
# Groups of other kinds, such as Connect's workers, only elect a leader or share out tasks.
_CONSUMER_KINDS = ("classic", "consumer", "streams", "share")


class Watcher:
    """For one thread. Each `read` takes one sample, and rates come from the samples of the last `window`.

    With `all_topics`, topics that no group reads are sampled too. An `age_budget` of 0 reads no records.
    `clock` only times how long a group that is no longer listed is still sampled.
    """

    def __init__(
        self,
        kafka: Settings,
        scope: Scope,
        *,
        window: float = WINDOW,
        age_budget: float = AGE_BUDGET,
        all_topics: bool = False,
        timeout: float = 5.0,
        clock: Clock = time.monotonic,
    ) -> None:
        self._scope = scope
        self._all_topics = all_topics
        self._sampler = Sampler(kafka, timeout=timeout, clock=clock)
        self._retention_sampler = RetentionSampler(self._sampler.admin)
        self._age_sampler = AgeSampler(kafka, self._sampler.admin, scope, age_budget) if age_budget else None
        self._tracker = Tracker(scope, window)
        self.cluster = Sample(0, 0)  # The last sample's topics and brokers, without its groups.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._age_sampler:
            self._age_sampler.close()
        self._sampler.close()

    def read(self, *, ages: bool = True) -> Report:
        """Raises GuardianError if the cluster does not answer. `ages=False` reads no records this once."""
        try:
            sample = self._sample()
        except GuardianError:
            self._tracker.interrupt()
            raise
        self._tracker.observe(sample)
        self._retention_sampler.update(sample, self._tracker.topic_states)
        if self._age_sampler and ages:
            self._age_sampler.update(sample, self._tracker)
        sample.problems.sort(key=lambda problem: (problem.minor, problem.message))
        report = self._tracker.report(sample)
        self.cluster = replace(sample, groups={}, problems=[], rewinds=self._tracker.rewinds(sample))
        return report

    def _sample(self) -> Sample:
        scope, listing = self._scope, self._sampler.listing
        problems: list[Problem] = []
        names, empty = scope.named, set[str]()
        if not all_literal(scope.groups):  # Named groups on named topics need no listing, so fewer ACLs.
            empty = self._sampler.list_groups(problems)
            names |= {name for name in listing.kinds if scope.has_group(name) and not is_signal_group(name)}
        topics = scope.named_topics
        sample = self._sampler.sample(
            dict.fromkeys(names, topics),
            keep=scope.has_topic,
            empty=empty,
            all_topics=self._all_topics and topics is None,
        )
        sample.problems += problems
        self._drop_unused_groups(sample)
        return sample

    def _drop_unused_groups(self, sample: Sample) -> None:
        """Drop groups with no commits, unless they are named or joining. Report named ones that do not exist."""
        named, listing = self._scope.named, self._sampler.listing
        missing = []
        for name, group in list(sample.groups.items()):
            if group.commits:
                continue
            if name in named and group.state == "dead":
                missing.append(name)
            elif name in named or (_is_joining(group) and not self._scope.topics):
                continue
            del sample.groups[name]
        if missing and all_literal(self._scope.groups):
            with suppress(GuardianError):  # The listing is only used to suggest names.
                listing.refresh([])
        sample.problems += [not_found(name, listing.kinds) for name in sorted(missing)]


def _is_joining(group: GroupSample) -> bool:
    """Whether it is a group of consumers whose members have no partitions yet."""
    if group.kind not in _CONSUMER_KINDS or not group.members:
        return False
    return not any(member.assignment for member in group.members)
