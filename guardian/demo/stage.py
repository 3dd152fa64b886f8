"""The cluster that the demo runs on, and its topics: there for the length of a block, and then gone."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.wire.signals import Topics

PARTITIONS = 4  # What the embedded cluster gives every topic.
WATCHER = "demo"

# Should the demo be killed, its records do not stay long.
_BRIEF = {"retention.ms": "3600000", "segment.ms": "600000"}
_PATIENCE = 12.0  # Longer than a member's session, in case one could not say that it left.
_GONE = KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.GROUP_ID_NOT_FOUND
_FOR_GOOD = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_DELETION_DISABLED,
)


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
    def signals(self) -> Topics:
        return Topics.named(self.prefix)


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
    left = _delete("group", [stage.group, stage.signals.election(WATCHER)], admin.delete_consumer_groups)
    return left + _delete("topic", [stage.topic, *stage.signals], admin.delete_topics)


def _delete(kind: str, names: list[str], ask: Callable[..., Mapping[str, Future[None]]]) -> list[str]:
    deadline = time.monotonic() + _PATIENCE
    failures: dict[str, KafkaError] = {}
    while names:
        # The wait ends here and not in librdkafka, which can abort once a request to a coordinator has timed out.
        for name, answer in ask(names, request_timeout=3600).items():
            try:
                answer.result(max(0, deadline - time.monotonic()))
                failures.pop(name, None)
            except TimeoutError:
                failures.setdefault(name, KafkaError(KafkaError._TIMED_OUT))
            except KafkaException as failure:
                failures[name] = failure.args[0]
        failures = {name: error for name, error in failures.items() if error.code() not in _GONE}
        names = [name for name, error in failures.items() if error.code() not in _FOR_GOOD]
        if not names or time.monotonic() > deadline:
            break
        time.sleep(0.25)
    return [f"{kind} {name} ({KafkaError(error.code()).str()})" for name, error in failures.items()]
