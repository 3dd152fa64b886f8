"""Defines `PartitionId`, and creates the topics that Guardian itself writes to."""

import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from guardian.errors import GuardianError

PartitionId = tuple[str, int]  # A topic and a partition number.

_TIMEOUT = 10.0
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)


def ensure_topic(admin: AdminClient, name: str, *, partitions: int, config: Mapping[str, str]) -> None:
    """Create the topic, with the cluster's default replication. One that exists is left as it is."""
    try:
        if _exists(admin, name):
            return
        _create(admin, NewTopic(name, partitions, config=dict(config)))
        # The controller responds before the topic is in the brokers' metadata.
        deadline = time.monotonic() + _TIMEOUT
        while not _exists(admin, name) and time.monotonic() < deadline:
            time.sleep(0.05)
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() not in _DENIED:
            raise GuardianError(f"cannot create topic {name}: {error.str()}") from None
        options = "".join(f" --config {key}={value}" for key, value in config.items())
        raise GuardianError(
            f"not authorized to see or create topic {name}; grant Create on it, or grant Describe and run "
            f"`kafka-topics.sh --create --topic {name} --partitions {partitions}{options}`"
        ) from None


def _exists(admin: AdminClient, name: str) -> bool:
    error = admin.list_topics(name, timeout=_TIMEOUT).topics[name].error
    return error is None or error.code() == KafkaError.LEADER_NOT_AVAILABLE


def _create(admin: AdminClient, topic: NewTopic) -> None:
    try:
        futures = admin.create_topics([topic], request_timeout=_TIMEOUT, operation_timeout=_TIMEOUT)
        (created,) = futures.values()
        created.result()
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise
