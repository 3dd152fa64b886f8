"""Reads the first record at or after each given offset, only for its timestamp and size."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from guardian.kafka import clients
from guardian.kafka.channel import FAST_RECOVERY
from guardian.kafka.settings import Settings
from guardian.kafka.topics import PartitionId
from guardian.watch.analysis.topic_state import FirstRecord
from guardian.watch.sampling.sampler import watcher_settings

LogPosition = tuple[str, int, int]  # Topic, partition and offset.

_MAX_PARTITIONS_PER_ROUND = 500
_FEW_TOPICS = 8  # Up to this many are looked up one by one, to avoid listing a large cluster.
_MAX_KNOWN_TOPICS = 10_000
_RECORD_OVERHEAD = 10  # Bytes that a record takes in its batch beyond key, value and headers.
_CONSUMER_SETTINGS = {
    "group.id": "guardian-watcher",  # The client requires one. It is never joined or committed for.
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,  # The only sign that nothing but markers and aborted records remains.
    # Fetch little, and only when nothing is queued. The client raises a partition's limit to fit its batches.
    "max.partition.fetch.bytes": 16_384,
    "fetch.max.bytes": 4_000_000,
    "queued.min.messages": 1,
    "fetch.queue.backoff.ms": 1,
    "fetch.wait.max.ms": 10,
    "fetch.error.backoff.ms": 50,
}


class FirstRecordReader:
    def __init__(self, kafka: Settings) -> None:
        self._settings = FAST_RECOVERY | watcher_settings(kafka) | _CONSUMER_SETTINGS
        # With debug, the client logs its back-off every millisecond, which starves the reads.
        self._settings.pop("debug", None)
        self._consumer: Consumer | None = None
        self._known_topics: set[str] = set()
        self.refused: set[str] = set()  # Topics that may not be read. The caller may clear this.

    def read(
        self, positions: Sequence[LogPosition], deadline: float
    ) -> Iterator[tuple[LogPosition, FirstRecord]]:
        """Read as many as the time allows, in about the given order."""
        if self._consumer:
            while self._consumer.poll(0) is not None:  # Serves logs and tokens, and drops late answers.
                pass
        while positions and time.monotonic() < deadline:
            # A partition can be read at one offset at a time, so its other offsets wait for later rounds.
            offsets: dict[PartitionId, int] = {}
            later = []
            for position in positions:
                topic, partition, offset = position
                if topic in self.refused:
                    continue
                full = len(offsets) >= _MAX_PARTITIONS_PER_ROUND
                if full or offsets.setdefault((topic, partition), offset) != offset:
                    later.append(position)
            yield from self._read_round(offsets, deadline)
            positions = later

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None

    def _read_round(
        self, offsets: dict[PartitionId, int], deadline: float
    ) -> Iterator[tuple[LogPosition, FirstRecord]]:
        if not offsets:
            return
        consumer = self._consumer = self._consumer or clients.consumer(self._settings)
        consumer.assign([TopicPartition(*tp, offset) for tp, offset in offsets.items()])
        try:
            self._fetch_metadata(consumer, {topic for topic, _ in offsets}, deadline)
            while offsets and (left := deadline - time.monotonic()) > 0:
                message = consumer.poll(left)
                if message is None:
                    continue
                topic, partition, error = message.topic() or "", message.partition() or 0, message.error()
                if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    self.refused.add(topic)
                    offsets = {tp: offset for tp, offset in offsets.items() if tp[0] != topic}
                elif (offset := offsets.pop((topic, partition), None)) is not None:
                    # This also makes the client drop the rest of the fetch, far faster than Python could.
                    consumer.incremental_unassign([TopicPartition(topic, partition)])
                    if not error or error.code() == KafkaError._PARTITION_EOF:
                        yield (topic, partition, offset), _first_record(message)
        finally:
            consumer.unassign()

    def _fetch_metadata(self, consumer: Consumer, topics: set[str], deadline: float) -> None:
        """Otherwise the client looks up a newly assigned topic only at its next scan, up to a second later."""
        new = topics - self._known_topics
        overflowing = len(self._known_topics) > _MAX_KNOWN_TOPICS
        self._known_topics = topics if overflowing else self._known_topics | new
        with contextlib.suppress(KafkaException):  # The read that follows gets the same error, if it lasts.
            for topic in new if len(new) <= _FEW_TOPICS else [None]:
                consumer.list_topics(topic, timeout=max(0.001, deadline - time.monotonic()))


def _first_record(message: Message) -> FirstRecord:
    offset = message.offset() or 0
    if message.error():
        return FirstRecord(offset, time.monotonic())
    size = len(message) + len(message.key() or b"") + _RECORD_OVERHEAD
    kind, milliseconds = message.timestamp()
    timestamp = milliseconds / 1000 if milliseconds > 0 else None
    return FirstRecord(offset, time.monotonic(), size, timestamp, kind == TIMESTAMP_LOG_APPEND_TIME)
