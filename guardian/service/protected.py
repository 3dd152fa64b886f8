"""Samples the groups and topics that the rules name or match."""

import time
from collections.abc import Iterable, Sequence

from guardian.control.rules import Rule
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.patterns import is_pattern
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampling.sampler import Sampler

TIMEOUT = 2.0
RELIST = 5.0


class Protected:
    def __init__(self, kafka: Settings, rules: Sequence[Rule]) -> None:
        self._sampler = Sampler(kafka, timeout=TIMEOUT, retry_for=0)  # The next sample comes soon enough.
        self._rules = rules
        self._wanted = self._match([])
        self._listed = float("-inf")
        self._unlisted: list[Problem] = []

    def sample(self) -> Sample:
        """If Kafka does not answer, the sample holds only that problem."""
        self._sampler.begin()
        if any(is_pattern(rule.group) for rule in self._rules) and time.monotonic() - self._listed > RELIST:
            self._discover()
        try:
            sample = self._sampler.sample(self._wanted, keep=self._covered)
        except GuardianError as error:
            return Sample(time.monotonic(), time.time(), problems=[Problem(str(error))])
        sample.problems = [problem for problem in sample.problems if not problem.minor] + self._unlisted
        return sample

    def close(self) -> None:
        self._sampler.close()

    def _covered(self, topic: str) -> bool:
        return any(rule.covers_topic(topic) for rule in self._rules)

    def _discover(self) -> None:
        self._listed, self._unlisted = time.monotonic(), []
        try:
            self._sampler.directory.refresh(self._unlisted)
        except GuardianError as error:
            self._unlisted.append(Problem(str(error)))
        self._wanted = self._match(self._sampler.directory.kinds)

    def _match(self, listed: Iterable[str]) -> dict[str, set[str] | None]:
        wanted: dict[str, set[str] | None] = {}
        for rule in self._rules:
            for group in filter(rule.covers_group, listed) if is_pattern(rule.group) else [rule.group]:
                topics = wanted.get(group, set())
                wanted[group] = None if topics is None or is_pattern(rule.topic) else topics | {rule.topic}
        return wanted
