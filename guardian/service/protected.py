"""Samples the groups and topics that the rules name or match."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaException

from guardian.control.rules import Rule, is_pattern
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.watch.refusals import reason
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampler import Sampler

TIMEOUT = 2.0
RELIST = 5.0


class Protected:
    def __init__(self, kafka: Settings, rules: Sequence[Rule]) -> None:
        self.sampler = Sampler(kafka, timeout=TIMEOUT)
        self._rules = rules
        self._wanted = self._match([])
        self._listing: Future[Any] | None = None
        self._listed = float("-inf")
        self._unlisted: list[Problem] = []

    def sample(self) -> Sample:
        """If Kafka does not answer, the sample holds only that problem."""
        if any(is_pattern(rule.group) for rule in self._rules):
            self._discover()
        try:
            # Members do not matter to a budget, so no group is described.
            sample = self.sampler.sample(self._wanted, keep=self._covered, empty=self._wanted)
        except GuardianError as error:
            return Sample(time.monotonic(), time.time(), problems=[Problem(str(error))])
        sample.problems += self._unlisted
        return sample

    def close(self) -> None:
        self.sampler.close()

    def _covered(self, topic: str) -> bool:
        return any(rule.covers_topic(topic) for rule in self._rules)

    def _discover(self) -> None:
        """List the groups now and then, without holding up a sample."""
        # One that is still unanswered is given up: the sampler may have replaced its client.
        if time.monotonic() - self._listed > RELIST + 1:
            self._listing = self.sampler.admin.list_consumer_groups(request_timeout=RELIST)
            self._listed = time.monotonic()
        if self._listing and self._listing.done():
            try:
                listing = self._listing.result()
                known = list(self._wanted) if listing.errors else []  # A broker that is down lists none.
                self._wanted = self._match([group.group_id for group in listing.valid] + known)
                self._unlisted = []
            except KafkaException as error:
                self._unlisted = [Problem(f"cannot list the groups for a pattern: {reason(error)}")]
            self._listing = None

    def _match(self, listed: list[str]) -> dict[str, set[str] | None]:
        wanted: dict[str, set[str] | None] = {}
        for rule in self._rules:
            for group in filter(rule.covers_group, listed) if is_pattern(rule.group) else [rule.group]:
                topics = wanted.get(group, set())
                wanted[group] = None if topics is None or is_pattern(rule.topic) else topics | {rule.topic}
        return wanted
