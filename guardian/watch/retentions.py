"""Each topic's retention, asked for once a minute."""

import math
import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigEntry, ConfigResource, ResourceType  # type: ignore[attr-defined]

from guardian.watch import words
from guardian.watch.backlog import Backlog
from guardian.watch.refusals import code, reason
from guardian.watch.sample import Problem, Retention, Sample
from guardian.watch.sampler import Sampler

_EVERY = 60.0


class Retentions:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._refused: dict[str, str] = {}
        self._refreshed_at = -math.inf

    def learn(self, sample: Sample, backlogs: Mapping[str, Backlog]) -> None:
        # A topic has an id when the cluster has a controller, which this request would otherwise wait for.
        topics = {t for group in sample.groups.values() for t in group.commits if t in backlogs}
        due = {topic for topic in topics if sample.topics[topic].id}
        if time.monotonic() - self._refreshed_at > _EVERY:
            self._refreshed_at = time.monotonic()
            self._refused.clear()
        else:
            due = {topic for topic in due if backlogs[topic].retention is None and topic not in self._refused}
        if due:
            resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in due]
            answers = self._sampler.admin.describe_configs(resources, request_timeout=self._sampler.timeout)
            for resource, answer in answers.items():
                try:
                    backlogs[resource.name].retention = _retention(answer.result())
                except KafkaException as error:
                    denied = code(error) == KafkaError.TOPIC_AUTHORIZATION_FAILED
                    self._refused[resource.name] = "it takes DescribeConfigs" if denied else reason(error)
        for why in set(self._refused.values()):
            if names := sorted(topic for topic in topics if self._refused.get(topic) == why):
                message = f"no forecast of retention on {words.listing(names)}: {why}"
                sample.problems.append(Problem(message, minor=True))


def _retention(config: Mapping[str, ConfigEntry]) -> Retention:
    def number(name: str) -> int:  # Services that only speak Kafka's protocol leave some of these out.
        return int(config[name].value or -1) if name in config else -1

    if "cleanup.policy" in config and "delete" not in (config["cleanup.policy"].value or ""):
        return Retention()
    milliseconds, size = number("retention.ms"), number("retention.bytes")
    return Retention(
        milliseconds / 1000 if milliseconds >= 0 else None,
        size if size > 0 else None,
        max(0, number("segment.ms")) / 1000,
        max(0, number("segment.bytes")),
    )
