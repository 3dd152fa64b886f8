"""The cluster that the demo runs on, and its topics: there for the length of a block, and then gone."""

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
WATCHER = "demo"

# Should the demo be killed, its records do not stay long.
_BRIEF = {"retention.ms": "3600000", "segment.ms": "600000"}
_PATIENCE = 12.0  # Longer than a member's session, in case one could not say that it left.
_FOR_GOOD = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.TOPIC_DELETION_DISABLED}
_DENIED = "denied; it takes Delete on the group"


@dataclass(frozen=True)
class Stage:
    kafka: Settings = field(repr=False)
    place: str
    prefix: str = field(default_factory=lambda: f"guardian-demo-{secrets.token_hex(4)}")

    @property
    def topic(self) -> str:
        return f"{self.prefix}.orders"

    @property
    def group(self) -> str:
        return f"{self.prefix}.billing"

    @property
    def signals(self) -> SignalTopics:
        return SignalTopics.named(self.prefix)


@contextlib.contextmanager
def embedded() -> Iterator[Stage]:
    """librdkafka's mock cluster, which lives in this process and listens on loopback.

    It keeps the last 5 MB of a partition, which is dozens of times the demo's largest backlog.
    """
    with clients.producer({"test.mock.num.brokers": 1}) as host:
        (broker,) = host.list_topics(timeout=30).brokers.values()
        stage = Stage({"bootstrap.servers": f"{broker.host}:{broker.port}"}, "an embedded Kafka cluster")
        for topic in stage.topic, *stage.signals:
            host.list_topics(topic, timeout=30)  # It creates a topic on first use, and in no other way.
        yield stage


@contextlib.contextmanager
def borrowed(kafka: Settings) -> Iterator[Stage]:
    """The user's cluster. Every client must have closed by the end of the block."""
    clients.reach(kafka)
    stage = Stage(connection(kafka), str(kafka["bootstrap.servers"]))
    admin = clients.admin(stage.kafka)
    faults = []
    try:
        ensure_topic(admin, stage.topic, partitions=PARTITIONS, config=_BRIEF)
        yield stage
    except GuardianError as error:
        faults.append(str(error))
    finally:
        if left := _clear(admin, stage):
            faults.append(f"the demo could not remove these, so delete them yourself: {', '.join(left)}")
        if faults:
            raise GuardianError("; ".join(faults))


def _clear(admin: AdminClient, stage: Stage) -> list[str]:
    """Returns what is left, with the causes."""
    groups = _delete_groups(stage.kafka, [stage.group, stage.signals.election(WATCHER)])
    topics = _delete_topics(admin, [stage.topic, *stage.signals])
    return [f"group {name} ({why})" for name, why in groups] + [
        f"topic {name} ({why})" for name, why in topics
    ]


def _delete_groups(kafka: Settings, names: list[str]) -> list[tuple[str, str]]:
    deadline = time.monotonic() + _PATIENCE
    try:
        with Admin(kafka) as admin:
            while True:
                answers = delete_groups(admin, names).items()
                left = {name: e for name, e in answers if e and e.code is not ErrorCode.group_id_not_found}
                passing = any(e.retriable or e.code is ErrorCode.non_empty_group for e in left.values())
                if not passing or time.monotonic() > deadline:
                    return [
                        (name, _DENIED if e.code is ErrorCode.group_authorization_failed else str(e))
                        for name, e in left.items()
                    ]
                time.sleep(0.25)
    except GuardianError as error:
        return [(name, str(error)) for name in names]


def _delete_topics(admin: AdminClient, names: list[str]) -> list[tuple[str, str]]:
    deadline = time.monotonic() + _PATIENCE
    while True:
        answers = admin.delete_topics(names, request_timeout=_PATIENCE)
        codes = {name: e.args[0].code() for name, answer in answers.items() if (e := answer.exception())}
        left = {name: code for name, code in codes.items() if code != KafkaError.UNKNOWN_TOPIC_OR_PART}
        if set(left.values()) <= _FOR_GOOD or time.monotonic() > deadline:
            return [(name, KafkaError(code).str()) for name, code in left.items()]
        time.sleep(0.25)
