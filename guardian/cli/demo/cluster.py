"""Sets up the demo's cluster and topics for a `with` block, and removes what it created afterwards."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient
from kio.schema.errors import ErrorCode

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.groups import delete_groups
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.wire.signals import SignalTopics

PARTITIONS = 4  # What the embedded cluster gives every topic.
WATCHER_NAME = "demo"

# If the demo is killed before it cleans up, its records expire soon.
_SHORT_RETENTION = {"retention.ms": "3600000", "segment.ms": "600000"}
_DELETE_TIMEOUT = 12.0  # Longer than the session timeout, in case a member failed to leave its group.
_PERMANENT_ERRORS = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.TOPIC_DELETION_DISABLED}
_DENIED = "denied; it needs Delete on the group"


@dataclass(frozen=True)
class DemoCluster:
    kafka: Settings = field(repr=False)
    description: str
    prefix: str = field(default_factory=lambda: f"guardian-demo-{secrets.token_hex(4)}")

    @property
    def topic(self) -> str:
        return f"{self.prefix}.orders"

    @property
    def group(self) -> str:
        return f"{self.prefix}.billing"

    @property
    def signals(self) -> SignalTopics:
        return SignalTopics.with_prefix(self.prefix)


@contextlib.contextmanager
def embedded_cluster() -> Iterator[DemoCluster]:
    """librdkafka's mock cluster, which lives in this process and listens on loopback.

    It keeps the last 5 MB of a partition, which is dozens of times the demo's largest backlog.
    """
    with clients.producer({"test.mock.num.brokers": 1}) as host:
        (broker,) = host.list_topics(timeout=30).brokers.values()
        address = f"{broker.host}:{broker.port}"
        cluster = DemoCluster({"bootstrap.servers": address}, "an embedded Kafka cluster")
        for topic in cluster.topic, *cluster.signals:
            host.list_topics(topic, timeout=30)  # It creates a topic on first use, and in no other way.
        yield cluster


@contextlib.contextmanager
def existing_cluster(kafka: Settings) -> Iterator[DemoCluster]:
    """The user's cluster. Every client must have closed by the end of the block."""
    clients.reach(kafka)
    cluster = DemoCluster(connection(kafka), str(kafka["bootstrap.servers"]))
    admin = clients.admin(cluster.kafka)
    failures = []
    try:
        ensure_topic(admin, cluster.topic, partitions=PARTITIONS, config=_SHORT_RETENTION)
        yield cluster
    except GuardianError as error:
        failures.append(str(error))
    finally:
        groups = [cluster.group, cluster.signals.election_group(WATCHER_NAME)]
        topics = [cluster.topic, *cluster.signals]
        if left := _delete_groups(cluster.kafka, groups) + _delete_topics(admin, topics):
            failures.append(f"the demo could not remove these, so delete them yourself: {', '.join(left)}")
        if failures:
            raise GuardianError("; ".join(failures))


def _delete_groups(kafka: Settings, names: list[str]) -> list[str]:
    """Returns those that remain, with the causes."""
    deadline = time.monotonic() + _DELETE_TIMEOUT
    try:
        with Admin(kafka) as admin:
            while True:
                answers = delete_groups(admin, names).items()
                left = {name: e for name, e in answers if e and e.code is not ErrorCode.group_id_not_found}
                retriable = any(e.retriable or e.code is ErrorCode.non_empty_group for e in left.values())
                if not retriable or time.monotonic() > deadline:
                    break
                time.sleep(0.25)
    except GuardianError as error:
        return [f"group {name} ({error})" for name in names]
    denied = ErrorCode.group_authorization_failed
    return [f"group {name} ({_DENIED if e.code is denied else e})" for name, e in left.items()]


def _delete_topics(admin: AdminClient, names: list[str]) -> list[str]:
    """Returns those that remain, with the causes."""
    deadline = time.monotonic() + _DELETE_TIMEOUT
    while True:
        answers = admin.delete_topics(names, request_timeout=_DELETE_TIMEOUT)
        codes = {name: e.args[0].code() for name, answer in answers.items() if (e := answer.exception())}
        left = {name: code for name, code in codes.items() if code != KafkaError.UNKNOWN_TOPIC_OR_PART}
        if set(left.values()) <= _PERMANENT_ERRORS or time.monotonic() > deadline:
            return [f"topic {name} ({KafkaError(code).str()})" for name, code in left.items()]
        time.sleep(0.25)
