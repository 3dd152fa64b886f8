"""Reads and writes one partition of the throttle's signal topics, with clients separate from the user's.

Neither class blocks or raises during an outage. Each passes a message to its `on_error` callback.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection

OnError = Callable[[str], None]

# By default, a client waits on a frozen broker for a minute, long after its partitions have moved.
FAST_RECOVERY = {
    "socket.timeout.ms": 3000,
    "topic.metadata.refresh.interval.ms": 3000,  # Also finds a topic that is created or authorized later.
    "reconnect.backoff.max.ms": 2000,
}
_TOPIC_CHECK_INTERVAL = 3.0
_MISSING_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)


def signal_settings(kafka: Settings, on_error: OnError) -> Settings:
    """The connection settings of `kafka`, for a client that logs nothing and recovers quickly."""

    def error_cb(error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            on_error("no Kafka broker answers")
        elif error.code() == KafkaError._AUTHENTICATION:
            on_error("Kafka refused the credentials")

    own = {"client.id": "guardian-signal", "error_cb": error_cb, "log_level": 0}
    return connection(kafka) | FAST_RECOVERY | own | {"allow.auto.create.topics": False}


class Reader:
    """Follows topics from the given offsets, without joining a group or committing."""

    def __init__(self, kafka: Settings, starts: Mapping[str, int], partition: int, on_error: OnError) -> None:
        self.catching_up = set(starts)  # The topics whose end has not been reached yet.
        self._on_error, self._next_topic_check = on_error, time.monotonic() + 1
        self._consumer = clients.consumer(
            signal_settings(kafka, on_error)
            | {
                "group.id": "guardian-signal",  # librdkafka requires one, even for `assign`.
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "latest",
                "isolation.level": "read_uncommitted",
                "fetch.wait.max.ms": 250,
                "fetch.queue.backoff.ms": 10,
                "queued.max.messages.kbytes": 4096,
            }
        )
        self._consumer.assign([TopicPartition(topic, partition, start) for topic, start in starts.items()])

    def read(self, timeout: float, limit: int = 1000) -> list[Message]:
        """Wait for one record, and return it with up to `limit` more that are already fetched."""
        if self.catching_up and time.monotonic() > self._next_topic_check:
            self._check_topics()
        first = self._consumer.poll(timeout)
        records = []
        for message in [] if first is None else [first, *self._consumer.consume(limit, 0)]:
            error = message.error()
            if error is None:
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self.catching_up.discard(message.topic() or "")
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # The group is never used.
                self._on_error(_explain(error, message.topic(), "Read"))
        return records

    def close(self) -> None:
        self._consumer.close()

    def _check_topics(self) -> None:
        """Report missing topics. librdkafka gives no error for an assigned topic that does not exist."""
        with suppress(KafkaException):  # `error_cb` reports an outage.
            for topic in sorted(self.catching_up):
                if error := self._consumer.list_topics(topic, timeout=0.5).topics[topic].error:
                    self._on_error(_explain(error, topic, "Read"))
        self._next_topic_check = time.monotonic() + _TOPIC_CHECK_INTERVAL


class Writer:
    """Drops a record that it cannot deliver within `timeout`, because a late signal is out of date."""

    def __init__(self, kafka: Settings, partition: int, on_error: OnError, timeout: float = 3.0) -> None:
        self._partition, self._on_error = partition, on_error
        self.delivered_at: float | None = None  # The monotonic time of the last acknowledgement.
        self._producer = clients.producer(
            signal_settings(kafka, on_error)
            | {
                "linger.ms": 2,
                "message.timeout.ms": int(timeout * 1000),
                "max.in.flight.requests.per.connection": 1,  # A retry must not overtake a newer record.
                "queue.buffering.max.messages": 20_000,
                "topic.metadata.propagation.max.ms": 1000,
            }
        )

    def write(self, topic: str, key: str, value: bytes | None) -> None:
        def on_delivery(error: KafkaError | None, _: Message) -> None:
            if not error:
                self.delivered_at = time.monotonic()
            elif error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
                self._on_error(_explain(error, topic, "Write"))

        try:
            self._producer.produce(topic, value, key, self._partition, on_delivery=on_delivery)
        except BufferError:
            self._on_error(f"cannot write to {topic}: too many records are waiting")
        except KafkaException as error:
            self._on_error(_explain(error.args[0], topic, "Write"))

    def poll(self) -> None:
        """Call often: it reports failed deliveries and refreshes OAuth tokens."""
        self._producer.poll(0)

    def flush(self, timeout: float) -> bool:
        return not self._producer.flush(timeout)

    def close(self) -> None:
        self.flush(0.2)
        self._producer.purge(blocking=False)
        self._producer.poll(0)
        del self._producer


def write_now(
    kafka: Settings, topic: str, partition: int, records: Mapping[str, bytes | None], timeout: float
) -> None:
    """Write these keys and values, and raise GuardianError unless Kafka confirms them all."""
    errors: list[str] = []
    with closing(Writer(kafka, partition, errors.append, timeout)) as writer:
        for key, value in records.items():
            writer.write(topic, key, value)
        if not writer.flush(timeout + 2) or errors:
            raise GuardianError(errors[-1] if errors else f"Kafka did not confirm the write to {topic}")


def _explain(error: KafkaError, topic: str | None, operation: str) -> str:
    if error.code() in _MISSING_TOPIC:
        return f"topic {topic} does not exist; `guardian watch` creates it once it has a `protect` rule"
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return f"topic {topic} is denied; grant {operation} on it"
    if error.code() == KafkaError._MSG_TIMED_OUT:
        return f"cannot write to topic {topic}: Kafka did not answer in time"
    return f"cannot {operation.lower()} topic {topic}: {KafkaError(error.code()).str()}"
