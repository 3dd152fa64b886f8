"""Each topic's retention and, where that is by size, the size of its logs. Asked for once a minute."""

import math
import time
from collections.abc import Collection, Mapping

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.topics import topic_configs
from guardian.watch import formatting
from guardian.watch.analysis.backlog import Backlog
from guardian.watch.sample import Problem, Retention, Sample
from guardian.watch.sampling.logs import leaders

_EVERY = 60.0
_SETTINGS = ("cleanup.policy", "retention.ms", "retention.bytes", "segment.ms", "segment.bytes")
_NO_FORECAST = "no forecast of retention on {}: "
_NO_SIZES = (
    "retention by size on {} is forecast from uncompressed records: true sizes take Describe on the cluster"
)


class Retentions:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._missing: dict[str, str] = {}  # By topic: a message with a place for the topics' names.
        self._refreshed_at = -math.inf

    def learn(self, sample: Sample, backlogs: Mapping[str, Backlog]) -> None:
        due = topics = {t for group in sample.groups.values() for t in group.commits} & backlogs.keys()
        if time.monotonic() - self._refreshed_at > _EVERY:
            self._refreshed_at = time.monotonic()
            self._missing.clear()
        else:
            due = {
                topic for topic in topics if backlogs[topic].retention is None and topic not in self._missing
            }
        try:
            if due:
                self._read_settings(due, backlogs)
                self._read_sizes(due, backlogs, sample)
        except RequestError as error:
            if not error.retriable:  # Otherwise what is known stays, and the rest is due at the next sample.
                for topic in due:
                    self._refuse(topic, backlogs[topic], error)
        for message in set(self._missing.values()):
            if names := sorted(topic for topic in topics if self._missing.get(topic) == message):
                sample.problems.append(
                    Problem(message.replace("{}", formatting.listing(names), 1), minor=True)
                )

    def _read_settings(self, topics: Collection[str], backlogs: Mapping[str, Backlog]) -> None:
        for topic, config in topic_configs(self._admin, topics, _SETTINGS).items():
            if not isinstance(config, RequestError):
                backlogs[topic].retention = _retention(config)
            elif not config.retriable:
                self._refuse(topic, backlogs[topic], config)

    def _refuse(self, topic: str, backlog: Backlog, error: RequestError) -> None:
        if error.code is ErrorCode.unsupported_version:  # As on librdkafka's mock cluster.
            backlog.retention = Retention()
        else:
            denied = error.code is ErrorCode.topic_authorization_failed
            self._missing[topic] = _NO_FORECAST + ("it takes DescribeConfigs" if denied else str(error))

    def _read_sizes(self, topics: Collection[str], backlogs: Mapping[str, Backlog], sample: Sample) -> None:
        offsets = {
            (topic, number): log.end - log.start
            for topic in topics
            if (retention := backlogs[topic].retention) and retention.bytes
            for number, log in sample.topics[topic].logs.items()
            if log.end > log.start
        }
        for (topic, number), size in leaders(self._admin, sample.topics).sizes(offsets).items():
            if not isinstance(size, RequestError):
                backlogs[topic].record_sizes[number] = size / offsets[topic, number]
            elif not size.retriable:
                self._missing[topic] = _NO_SIZES


def _retention(config: Mapping[str, str | None]) -> Retention:
    def number(name: str) -> int:  # Services that only speak Kafka's protocol leave some of these out.
        return int(config.get(name) or -1)

    if "delete" not in (config.get("cleanup.policy", "delete") or ""):
        return Retention()
    milliseconds, size = number("retention.ms"), number("retention.bytes")
    return Retention(
        milliseconds / 1000 if milliseconds >= 0 else None,
        size if size > 0 else None,
        max(0, number("segment.ms")) / 1000,
        max(0, number("segment.bytes")),
    )
