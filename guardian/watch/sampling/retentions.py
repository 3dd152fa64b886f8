"""Each topic's retention and, where that is by size, the size of its logs. Refreshed once a minute."""

import math
import time
from collections.abc import Collection, Mapping

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.topics import topic_configs
from guardian.watch import formatting
from guardian.watch.analysis.topic_state import TopicState, TopicStates
from guardian.watch.sample import Problem, Retention, Sample
from guardian.watch.sampling.topics import leaders

_REFRESH_INTERVAL = 60.0
_SETTINGS = ("cleanup.policy", "retention.ms", "retention.bytes", "segment.ms", "segment.bytes")
_NO_FORECAST = "no forecast of retention on {}: "
_NO_SIZES = (
    "retention by size on {} is forecast from uncompressed records: true sizes take Describe on the cluster"
)


class RetentionSampler:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._missing: dict[str, str] = {}  # By topic: a message with {} for the topics' names.
        self._refreshed_at = -math.inf

    def update(self, sample: Sample, topic_states: TopicStates) -> None:
        due = topics = {t for group in sample.groups.values() for t in group.commits} & topic_states.keys()
        if time.monotonic() - self._refreshed_at > _REFRESH_INTERVAL:
            self._refreshed_at = time.monotonic()
            self._missing.clear()
        else:
            due = {topic for topic in topics - self._missing.keys() if topic_states[topic].retention is None}
        try:
            if due:
                self._read_settings(due, topic_states)
                self._read_sizes(due, topic_states, sample)
        except RequestError as error:
            if not error.retriable:  # Otherwise what is known stays, and the rest is due at the next sample.
                for topic in due:
                    self._record_failure(topic, topic_states[topic], error)
        for message in set(self._missing.values()):
            if names := sorted(topic for topic in topics if self._missing.get(topic) == message):
                text = message.replace("{}", formatting.listing(names), 1)
                sample.problems.append(Problem(text, minor=True))

    def _read_settings(self, topics: Collection[str], topic_states: TopicStates) -> None:
        for topic, config in topic_configs(self._admin, topics, _SETTINGS).items():
            if not isinstance(config, RequestError):
                topic_states[topic].retention = _retention(config)
            elif not config.retriable:
                self._record_failure(topic, topic_states[topic], config)

    def _record_failure(self, topic: str, topic_state: TopicState, error: RequestError) -> None:
        """Record why the topic has no retention forecast."""
        if error.code is ErrorCode.unsupported_version:  # As on librdkafka's mock cluster.
            topic_state.retention = Retention()
        else:
            denied = error.code is ErrorCode.topic_authorization_failed
            self._missing[topic] = _NO_FORECAST + ("it needs DescribeConfigs" if denied else str(error))

    def _read_sizes(self, topics: Collection[str], topic_states: TopicStates, sample: Sample) -> None:
        offsets = {
            (topic, number): log.end - log.start
            for topic in topics
            if (retention := topic_states[topic].retention) and retention.bytes
            for number, log in sample.topics[topic].logs.items()
            if log.end > log.start
        }
        for (topic, number), size in leaders(self._admin, sample.topics).sizes(offsets).items():
            if not isinstance(size, RequestError):
                topic_states[topic].record_sizes[number] = size / offsets[topic, number]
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
