"""Finds and reads a group's dead letters, without joining or committing for any group."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection
from guardian.wire import dead_letter

_TIMEOUT = 15.0


class Shelf(NamedTuple):
    """One partition of a dead-letter topic."""

    topic: str
    partition: int
    start: int
    replayed: int  # letters below this offset have been replayed
    end: int


class Letter(NamedTuple):
    copy: Any  # the message in the dead-letter topic
    original: Any  # the message as the handler first saw it
    origin: dead_letter.Origin


def replay_group(group: str) -> str:
    """The consumer group whose offsets record which letters were replayed."""
    return f"{group}.dlq-replay"


def open_letter(copy: Any) -> Letter:
    try:
        headers, origin = dead_letter.unwrap(copy.headers() or [])
    except ValueError as error:
        where = f"{copy.topic()}[{copy.partition()}]@{copy.offset()}"
        raise GuardianError(f"{where} is not a dead letter that this release can read: {error}") from None
    written = (0, -1) if origin.timestamp is None else (1, origin.timestamp)
    original = Message(
        origin.topic, origin.partition, origin.offset, copy.key(), copy.value(), headers, timestamp=written
    )
    return Letter(copy, original, origin)


class Letters:
    def __init__(self, kafka: Settings, group: str) -> None:
        self._group = group
        own = {"group.id": replay_group(group), "enable.auto.commit": False, "enable.partition.eof": True}
        self._consumer = clients.consumer(connection(kafka) | own | {"auto.offset.reset": "earliest"})

    def close(self) -> None:
        self._consumer.close()

    def shelves(self, sources: Sequence[str] = ()) -> dict[Shelf, str]:
        """Where the group's letters are, and the topic that each shelf's came from."""
        try:
            topics = self._consumer.list_topics(timeout=_TIMEOUT).topics
            # The source may have been deleted since.
            stems = [name.removesuffix(f".{self._group}{dead_letter.SUFFIX}") for name in topics]
            names = {dead_letter.topic_name(source, self._group): source for source in sources or stems}
            partitions = [
                TopicPartition(name, number)
                for name in sorted(names.keys() & topics.keys())
                for number in sorted(topics[name].partitions)
            ]
            shelves = {}
            for commit in self._consumer.committed(partitions, timeout=_TIMEOUT) if partitions else ():
                start, end = self._consumer.get_watermark_offsets(commit, timeout=_TIMEOUT)
                shelf = Shelf(commit.topic, commit.partition, start, max(start, commit.offset), end)
                shelves[shelf] = names[commit.topic]
        except KafkaException as failure:
            raise GuardianError(
                f"cannot find the dead letters of {self._group}: {failure.args[0].str()}"
            ) from None
        return shelves

    def read(self, shelf: Shelf, start: int) -> Iterator[Letter]:
        self._consumer.assign([TopicPartition(shelf.topic, shelf.partition, start)])
        deadline = time.monotonic() + _TIMEOUT
        while start < shelf.end:
            copy: Any = self._consumer.poll(0.2)
            if copy is None and time.monotonic() < deadline:
                continue
            if copy is None or (copy.error() and copy.error().code() != KafkaError._PARTITION_EOF):
                why = copy.error().str() if copy is not None else "the broker does not answer"
                raise GuardianError(f"cannot read {shelf.topic}: {why}")
            if copy.error() or copy.offset() >= shelf.end:
                return
            yield open_letter(copy)
            start, deadline = copy.offset() + 1, time.monotonic() + _TIMEOUT
