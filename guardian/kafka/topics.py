"""Defines `PartitionId`, and creates the topics that Guardian itself writes to."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from guardian.errors import GuardianError
from guardian.patterns import matches_any

PartitionId = tuple[str, int]  # A topic and a partition number.

MIN_IN_SYNC = "min.insync.replicas"
MAX_BYTES = "max.message.bytes"
DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)

_TIMEOUT = 10.0
_USUAL_REPLICAS = 3
_DEFAULT_REPLICAS = -1
_OPTIONAL = {"segment.ms"}  # It only frees disk sooner, and some hosted clusters do not let it be set.


class NameCollision(GuardianError):
    """Another topic's name differs only in `.` and `_`, which Kafka does not allow."""


class Sources(NamedTuple):
    """The highest values among the topics that one of Guardian's topics serves. 0 is unknown."""

    replicas: int = 0
    min_in_sync: int = 0
    max_bytes: int = 0


class Layout(NamedTuple):
    """What a topic is created with."""

    partitions: int
    replicas: int
    config: Mapping[str, str]

    def options(self) -> list[str]:
        """As arguments of kafka-topics.sh."""
        config = [part for key, value in self.config.items() for part in ("--config", f"{key}={value}")]
        return ["--partitions", str(self.partitions), "--replication-factor", str(self.replicas), *config]


def ensure_topic(
    admin: AdminClient, name: str, *, partitions: int, config: Mapping[str, str], serves: Collection[str] = ()
) -> None:
    """Create the topic, as durable as the topics or patterns that it `serves`. One that exists is left as it is."""
    if topic_exists(admin, name):
        return
    try:
        cluster = admin.list_topics(timeout=_TIMEOUT)
    except KafkaException as failure:
        raise GuardianError(f"cannot create topic {name}: {failure.args[0].str()}") from None
    layout = layout_for(read_sources(admin, cluster, serves), len(cluster.brokers), partitions, config)
    error = create_topic(admin, name, layout, config)
    if error and error.code() in DENIED:
        raise GuardianError(
            f"not authorized to see or create topic {name}; grant Create on it, or grant Describe and run "
            f"`kafka-topics.sh --create --topic {name} {' '.join(layout.options())}`"
        )
    if error:
        kind = NameCollision if is_collision(error) else GuardianError
        raise kind(f"cannot create topic {name}: {error.str()}")
    # The controller responds before the topic is in the brokers' metadata.
    deadline = time.monotonic() + _TIMEOUT
    while not topic_exists(admin, name) and time.monotonic() < deadline:
        time.sleep(0.05)


def topic_exists(admin: AdminClient, name: str) -> bool:
    """False too if this principal may not see it."""
    try:
        error = admin.list_topics(name, timeout=_TIMEOUT).topics[name].error
    except KafkaException as failure:
        raise GuardianError(f"cannot look up topic {name}: {failure.args[0].str()}") from None
    return error is None or error.code() == KafkaError.LEADER_NOT_AVAILABLE


def read_sources(admin: AdminClient, cluster: ClusterMetadata, patterns: Collection[str]) -> Sources:
    """Replicas need only Describe. The settings are unknown without DescribeConfigs."""
    topics = {name: topic for name, topic in cluster.topics.items() if matches_any(name, patterns)}
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in topics]
    answers = admin.describe_configs(resources, request_timeout=_TIMEOUT).values() if resources else ()
    configs = [answer.result() for answer in answers if not answer.exception()]

    def highest(key: str) -> int:
        return max((int(config[key].value or 0) for config in configs if key in config), default=0)

    replicas = (len(each.replicas) for topic in topics.values() for each in topic.partitions.values())
    return Sources(max(replicas, default=0), highest(MIN_IN_SYNC), highest(MAX_BYTES))


def layout_for(sources: Sources, brokers: int, partitions: int, config: Mapping[str, str]) -> Layout:
    """The brokers' defaults are not relied on: together they may give a topic that cannot be written."""
    replicas = max(sources.replicas, min(brokers, _USUAL_REPLICAS))
    config = dict(config)
    if sources.min_in_sync:
        config[MIN_IN_SYNC] = str(min(sources.min_in_sync, replicas))
    elif replicas != 2:  # A majority of two would stop writes at every restart, so there the brokers decide.
        config[MIN_IN_SYNC] = str(replicas // 2 + 1)
    if MAX_BYTES in config:
        config[MAX_BYTES] = str(max(int(config[MAX_BYTES]), sources.max_bytes))
    return Layout(partitions, replicas, config)


def create_topic(
    admin: AdminClient, name: str, layout: Layout, required: Mapping[str, str], *, validate_only: bool = False
) -> KafkaError | None:
    """Return the error, if any. Hosted clusters fix some settings, so a refusal is met by asking for less."""
    attempts = [(layout.replicas, layout.config), (layout.replicas, required), (_DEFAULT_REPLICAS, required)]
    if _OPTIONAL & required.keys():
        attempts[1:] = [
            (replicas, {key: value for key, value in config.items() if key not in _OPTIONAL})
            for replicas, config in attempts
        ]
    for replicas, config in attempts:
        topic = NewTopic(name, layout.partitions, replicas, config=dict(config))
        failure = admin.create_topics(
            [topic], validate_only=validate_only, request_timeout=_TIMEOUT, operation_timeout=_TIMEOUT
        )[name].exception()
        if not failure or failure.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        error: KafkaError = failure.args[0]
        if error.code() not in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
            break
    return error


def is_collision(error: KafkaError) -> bool:
    return error.code() == KafkaError.TOPIC_EXCEPTION and "collides" in error.str()
