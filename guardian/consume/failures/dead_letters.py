"""Finds and reads a group's dead letters, without joining or committing for any group."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from guardian.consume.group.committed import read_commits
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import PartitionId
from guardian.wire import dead_letter

_TIMEOUT = 15.0


class DeadLetterPartition(NamedTuple):
    """One partition of a dead-letter topic."""

    topic: str
    number: int
    source: str
    start: int
    replayed: int  # Dead letters below this offset have been replayed.
    end: int


class StoredDeadLetter(NamedTuple):
    stored: Any  # The message in the dead-letter topic.
    original: Any  # The message as the handler first saw it.
    origin: dead_letter.Origin


def replay_group(group: str) -> str:
    """The consumer group in which a replay runs."""
    return f"{group}.dlq-replay"


def parse(stored: Any, group: str) -> StoredDeadLetter | None:
    """None for a replay mark, a foreign record, or another group's dead letter.

    Two groups can share a topic: a.b.c.dlq is that of group b.c on topic a, and of group c on topic a.b.
    """
    if dead_letter.HEADER not in dict(stored.headers() or ()):
        return None
    try:
        headers, origin = dead_letter.unwrap(stored.headers())
    except ValueError as error:
        where = f"{stored.topic()}[{stored.partition()}]@{stored.offset()}"
        raise GuardianError(f"{where} is not a dead letter that this release can read: {error}") from None
    written = (0, -1) if origin.timestamp is None else (1, origin.timestamp)
    source = origin.topic, origin.partition, origin.offset
    original = Message(*source, stored.key(), stored.value(), headers, timestamp=written)
    return StoredDeadLetter(stored, original, origin) if origin.group == group else None


class DeadLetterReader:
    def __init__(self, kafka: Settings, group: str) -> None:
        self._kafka = connection(kafka)
        self._group = group
        own = {"group.id": replay_group(group), "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        self._consumer = clients.consumer(self._kafka | own | quick)

    def close(self) -> None:
        self._consumer.close()

    def partitions(self, sources: Sequence[str] = ()) -> list[DeadLetterPartition]:
        try:
            topics = self._consumer.list_topics(timeout=_TIMEOUT).topics
            # The source may have been deleted since.
            implied = [name.removesuffix(f".{self._group}{dead_letter.SUFFIX}") for name in topics]
            names = {dead_letter.topic_name(source, self._group): source for source in sources or implied}
            tps = sorted((name, n) for name in names.keys() & topics.keys() for n in topics[name].partitions)
            with Admin(self._kafka, _TIMEOUT) as admin:
                commits = read_commits(admin, replay_group(self._group), tps)
            return [self._describe(tp, commit.offset, names[tp[0]]) for tp, commit in commits.items()]
        except KafkaException as failure:
            why = failure.args[0].str()
        except RequestError as failure:
            why = f"cannot read the commits of {replay_group(self._group)}: {failure}"
        raise GuardianError(f"cannot find the dead letters of {self._group}: {why}")

    def read(self, partition: DeadLetterPartition, start: int) -> Iterator[StoredDeadLetter]:
        return filter(None, (parse(stored, self._group) for stored in self._records(partition, start)))

    def mark_replayed(self, partition: DeadLetterPartition) -> None:
        """Note in the topic how far replays have come. Kafka forgets an idle group's offsets after a week."""
        errors: list[Any] = []
        with clients.producer(self._kafka | {"message.timeout.ms": int(_TIMEOUT * 1000)}) as producer:
            headers: Any = dead_letter.replay_marker(self._group, partition.replayed)
            producer.produce(
                partition.topic,
                partition=partition.number,
                headers=headers,
                on_delivery=lambda e, _: errors.append(e),
            )
            producer.flush()
        if any(errors):
            raise GuardianError(f"cannot note the replay in {partition.topic}: {errors[0].str()}")

    def _describe(self, tp: PartitionId, committed: int, source: str) -> DeadLetterPartition:
        start, end = self._consumer.get_watermark_offsets(TopicPartition(*tp), timeout=_TIMEOUT)
        partition = DeadLetterPartition(*tp, source, start, max(start, committed), end)
        if committed >= 0:
            return partition
        records = self._records(partition, start)
        marks = (dead_letter.replayed_below(record.headers() or [], self._group) for record in records)
        return partition._replace(replayed=max(start, max(marks, default=0)))

    def _records(self, partition: DeadLetterPartition, start: int) -> Iterator[Any]:
        self._consumer.assign([TopicPartition(partition.topic, partition.number, start)])
        deadline = time.monotonic() + _TIMEOUT
        while start < partition.end:
            record: Any = self._consumer.poll(0.2)
            if record is None and time.monotonic() < deadline:
                continue
            if record is None or (record.error() and record.error().code() != KafkaError._PARTITION_EOF):
                why = record.error().str() if record is not None else "the broker does not answer"
                raise GuardianError(f"cannot read {partition.topic}: {why}")
            if record.error() or record.offset() >= partition.end:
                return
            yield record
            start, deadline = record.offset() + 1, time.monotonic() + _TIMEOUT
