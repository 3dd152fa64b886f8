"""Reads the first record from given offsets on, for its timestamp and size alone."""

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
from guardian.kafka.channel import QUICK_TO_RECOVER
from guardian.kafka.settings import Settings
from guardian.watch.analysis.backlog import Head
from guardian.watch.sampling.sampler import watching

Place = tuple[str, int, int]  # Topic, partition and offset.

_ROUND = 500
_FEW_TOPICS = 8  # Up to this many are looked up one by one, which spares listing a large cluster.
_MOST_TOPICS = 10_000
_RECORD_OVERHEAD = 10  # Bytes that a record takes in its batch beyond key, value and headers.
_READER = {
    "group.id": "guardian-watcher",  # The client insists on one. It is never joined or committed for.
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


class HeadReader:
    def __init__(self, kafka: Settings) -> None:
        self._settings = QUICK_TO_RECOVER | watching(kafka) | _READER
        # It would log every millisecond's back-off, and starve the reading.
        self._settings.pop("debug", None)
        self._consumer: Consumer | None = None
        self._known: set[str] = set()
        self.refused: dict[str, KafkaError] = {}  # Topics that may not be read. The caller may clear this.

    def read(self, places: Sequence[Place], deadline: float) -> Iterator[tuple[Place, Head]]:
        """Read as many as the time allows, in about the given order."""
        if self._consumer:
            while self._consumer.poll(0) is not None:  # Serves logs and tokens, and drops late answers.
                pass
        while places and time.monotonic() < deadline:
            # A partition can be read at one offset at a time, so its other offsets wait for later rounds.
            offsets: dict[tuple[str, int], int] = {}
            later = []
            for place in places:
                topic, partition, offset = place
                if topic in self.refused:
                    continue
                if len(offsets) >= _ROUND or offsets.setdefault((topic, partition), offset) != offset:
                    later.append(place)
            yield from self._round(offsets, deadline)
            places = later

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None

    def _round(self, offsets: dict[tuple[str, int], int], deadline: float) -> Iterator[tuple[Place, Head]]:
        if not offsets:
            return
        consumer = self._consumer = self._consumer or clients.consumer(self._settings)
        consumer.assign([TopicPartition(*key, offset) for key, offset in offsets.items()])
        try:
            self._introduce(consumer, {topic for topic, _ in offsets}, deadline)
            while offsets and (left := deadline - time.monotonic()) > 0:
                message = consumer.poll(left)
                if message is None:
                    continue
                topic, partition, error = message.topic() or "", message.partition() or 0, message.error()
                if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    self.refused[topic] = error
                    offsets = {key: offset for key, offset in offsets.items() if key[0] != topic}
                elif (offset := offsets.pop((topic, partition), None)) is not None:
                    # This also makes the client drop the rest of the fetch, far faster than Python could.
                    consumer.incremental_unassign([TopicPartition(topic, partition)])
                    if not error or error.code() == KafkaError._PARTITION_EOF:
                        yield (topic, partition, offset), _head(message)
        finally:
            consumer.unassign()

    def _introduce(self, consumer: Consumer, topics: set[str], deadline: float) -> None:
        """Left alone, the client looks up a newly assigned topic only at its next scan, up to a second later."""
        new = topics - self._known
        self._known = topics if len(self._known) > _MOST_TOPICS else self._known | new
        with contextlib.suppress(KafkaException):  # The read that follows meets the same trouble, or none.
            for topic in new if len(new) <= _FEW_TOPICS else [None]:
                consumer.list_topics(topic, timeout=max(0.001, deadline - time.monotonic()))


def _head(message: Message) -> Head:
    offset = message.offset() or 0
    if message.error():
        return Head(offset, time.monotonic())
    size = len(message) + len(message.key() or b"") + _RECORD_OVERHEAD
    kind, milliseconds = message.timestamp()
    timestamp = milliseconds / 1000 if milliseconds > 0 else None
    return Head(offset, time.monotonic(), size, timestamp, kind == TIMESTAMP_LOG_APPEND_TIME)
