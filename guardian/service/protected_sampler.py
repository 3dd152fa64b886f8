"""Samples the groups and topics that the `protect` rules name or match."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from guardian.control.rules import Rule
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.patterns import is_pattern
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampling.sampler import Sampler
from guardian.watch.sampling.topics import TopicSampler

TIMEOUT = 2.0
LIST_GROUPS_INTERVAL = 5.0


class ProtectedSampler:
    def __init__(self, kafka: Settings, rules: Sequence[Rule]) -> None:
        self._sampler = Sampler(kafka, timeout=TIMEOUT, retry_for=0)  # The next sample comes soon enough.
        self._rules = rules
        self._wanted = self._match([])
        self._listed_at = float("-inf")
        self._listing_problems: list[Problem] = []

    def sample(self, more_topics: Collection[str] = ()) -> Sample:
        """If Kafka does not answer, the sample holds only that problem. `more_topics` are added if they can be read."""
        has_patterns = any(is_pattern(rule.group) for rule in self._rules)
        if has_patterns and time.monotonic() - self._listed_at > LIST_GROUPS_INTERVAL:
            self._list_groups()
        try:
            sample = self._sampler.sample(self._wanted, keep=self._is_protected)
        except GuardianError as error:
            return Sample(time.monotonic(), time.time(), problems=[Problem(str(error))])
        sample.problems = [problem for problem in sample.problems if not problem.minor]
        sample.problems += self._listing_problems
        if more := set(more_topics) - sample.topics.keys():
            with suppress(GuardianError):
                topics = TopicSampler(self._sampler.admin, extra := Sample(0, 0))
                topics.locate(more)
                topics.read_offsets()
                sample.topics |= extra.topics
        return sample

    def topic_ids(self, names: Collection[str]) -> dict[str, str | None] | None:
        """Of the topics that exist. None if Kafka does not answer."""
        sample = Sample(0, 0)
        try:
            TopicSampler(self._sampler.admin, sample).locate(names)
        except GuardianError:
            return None
        return {name: topic.id for name, topic in sample.topics.items()}

    def close(self) -> None:
        self._sampler.close()

    def _is_protected(self, topic: str) -> bool:
        return any(rule.covers_topic(topic) for rule in self._rules)

    def _list_groups(self) -> None:
        self._listed_at, self._listing_problems = time.monotonic(), []
        try:
            self._sampler.list_groups(self._listing_problems)
        except GuardianError as error:
            self._listing_problems.append(Problem(str(error)))
        self._wanted = self._match(self._sampler.listing.kinds)

    def _match(self, listed: Iterable[str]) -> dict[str, set[str] | None]:
        """The topics to sample, by group. None means every topic of that group that a rule covers."""
        wanted: dict[str, set[str] | None] = {}
        for rule in self._rules:
            for group in filter(rule.covers_group, listed) if is_pattern(rule.group) else [rule.group]:
                topics = wanted.get(group, set())
                wanted[group] = None if topics is None or is_pattern(rule.topic) else topics | {rule.topic}
        return wanted
