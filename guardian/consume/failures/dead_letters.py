"""Finds and reads a group's dead letters, without joining or committing for any group."""

import contextlib
import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from guardian.consume.group.committed import read_commits
from guardian.consume.record import ReplayedMessage
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.headers import read_headers
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import PartitionId
from guardian.wire import dead_letter
from guardian.wire.dead_letter_parts import Content, Parts, unpack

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


class UnreadableLetter(NamedTuple):
    """It is damaged, or of a later version. It is never counted as replayed."""

    stored: Any
    reason: str


Letter = StoredDeadLetter | UnreadableLetter


def replay_group(group: str) -> str:
    """The consumer group in which a replay runs."""
    return f"{group}.dlq-replay"


class DeadLetterReader:
    def __init__(self, kafka: Settings, group: str) -> None:
        self._kafka = connection(kafka)
        self._group = group
        self._consumer = self._connect()
        self._parts_consumer: Consumer | None = None  # Parts are fetched in the middle of another read.

    def close(self) -> None:
        self._consumer.close()
        if self._parts_consumer is not None:
            self._parts_consumer.close()

    def partitions(self, sources: Sequence[str] = ()) -> list[DeadLetterPartition]:
        try:
            topics = self._consumer.list_topics(timeout=_TIMEOUT).topics
            names = self._sources(topics)
            wanted = [name for name, source in names.items() if not sources or source in sources]
            tps = sorted((name, number) for name in wanted for number in topics[name].partitions)
            with Admin(self._kafka, _TIMEOUT) as admin:
                commits = read_commits(admin, replay_group(self._group), tps)
            return [self._describe(tp, commit.offset, names[tp[0]]) for tp, commit in commits.items()]
        except KafkaException as failure:
            why = failure.args[0].str()
        except RequestError as failure:
            why = f"cannot read the commits of {replay_group(self._group)}: {failure}"
        raise GuardianError(f"cannot find the dead letters of {self._group}: {why}")

    def read(self, partition: DeadLetterPartition, start: int) -> Iterator[Letter]:
        records = _records(self._consumer, (partition.topic, partition.number), start, partition.end)
        return filter(None, map(self.open, records))

    def waiting(self, partition: DeadLetterPartition) -> Iterator[Letter]:
        """Those not yet replayed, which include the unreadable ones that a replay has passed."""
        for letter in self.read(partition, partition.start):
            if isinstance(letter, UnreadableLetter) or letter.stored.offset() >= partition.replayed:
                yield letter

    def open(self, stored: Any) -> Letter | None:
        """None for a replay marker, a part, a foreign record, or another group's dead letter.

        Two groups can share a topic: a.b.c.dlq is that of group b.c on topic a, and of group c on topic a.b.
        """
        if (headers := read_headers(stored)) is None:
            return UnreadableLetter(stored, "a header's name is not UTF-8")
        if dead_letter.HEADER not in dict(headers):
            return None
        try:
            others, origin = dead_letter.unwrap(headers)
            if origin.group != self._group:
                return None
            parts = dead_letter.parts_of(headers)
            content = self._join(stored, parts) if parts else Content(stored.key(), stored.value(), others)
        except ValueError as error:
            return UnreadableLetter(stored, str(error))
        written = (0, -1) if origin.timestamp is None else (1, origin.timestamp)
        original = ReplayedMessage(origin.topic, origin.partition, origin.offset, *content, timestamp=written)
        return StoredDeadLetter(stored, original, origin)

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

    def _connect(self) -> Consumer:
        own = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "earliest"}
        quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        return clients.consumer(self._kafka | own | quick | {"group.id": replay_group(self._group)})

    def _sources(self, topics: Collection[str]) -> dict[str, str]:
        """Each dead-letter topic's source. If a name was cut short, the topic's first letter gives it."""
        found = dead_letter.find_topics(topics, self._group)
        for name in set(topics) - found.keys():
            if name.endswith(dead_letter.SUFFIX) and len(name) == dead_letter.MAX_TOPIC_LENGTH:
                with contextlib.suppress(GuardianError):  # It may be another group's, and denied.
                    for origin in itertools.islice(self._origins(name), 1):
                        if name in dead_letter.topic_names(origin.topic, self._group):
                            found[name] = origin.topic
        return found

    def _origins(self, topic: str) -> Iterator[dead_letter.Origin]:
        start, end = self._consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=_TIMEOUT)
        for record in _records(self._consumer, (topic, 0), start, end):
            with contextlib.suppress(ValueError):
                yield dead_letter.unwrap(read_headers(record) or [])[1]

    def _describe(self, tp: PartitionId, committed: int, source: str) -> DeadLetterPartition:
        start, end = self._consumer.get_watermark_offsets(TopicPartition(*tp), timeout=_TIMEOUT)
        replayed = committed if committed <= end else -1
        for record in _records(self._consumer, tp, start, end) if replayed < 0 else ():
            below = dead_letter.replayed_below(read_headers(record) or [], self._group)
            # A marker that points past itself is damaged, and would hide letters.
            if below <= record.offset():
                replayed = max(replayed, below)
        return DeadLetterPartition(*tp, source, start, max(start, replayed), end)

    def _join(self, stored: Any, parts: Parts) -> Content:
        if self._parts_consumer is None:
            self._parts_consumer = self._connect()
        tp, offsets = (stored.topic(), stored.partition()), set(parts.offsets)
        records = _records(self._parts_consumer, tp, min(offsets), stored.offset())
        packed = b"".join(record.value() or b"" for record in records if record.offset() in offsets)
        return unpack(packed, parts.sha256)


def _records(consumer: Consumer, tp: PartitionId, start: int, end: int) -> Iterator[Any]:
    consumer.assign([TopicPartition(*tp, start)])
    deadline = time.monotonic() + _TIMEOUT
    while start < end:
        record: Any = consumer.poll(0.2)
        if record is None and time.monotonic() < deadline:
            continue
        if record is None or (record.error() and record.error().code() != KafkaError._PARTITION_EOF):
            why = record.error().str() if record is not None else "the broker does not answer"
            raise GuardianError(f"cannot read {tp[0]}: {why}")
        if record.error() or record.offset() >= end:
            return
        yield record
        start, deadline = record.offset() + 1, time.monotonic() + _TIMEOUT
