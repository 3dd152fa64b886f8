"""Finds records by their timestamps, reading as a `read_committed` consumer does."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, TopicPartition

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection

_TIMEOUT = 60.0  # For the next record.
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",  # Retention may delete the first record meanwhile.
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 10,
    # These count compressed bytes.
    "max.partition.fetch.bytes": 64 * 1024,
    "fetch.max.bytes": 2 * 2**20,
    "queued.min.messages": 1000,
}


class Found(NamedTuple):
    offset: int
    timestamp: int | None  # In milliseconds.


class RecordFinder:
    """It never joins the group. It uses the group's id only because the client needs one that it may describe."""

    def __init__(self, kafka: Settings, group: str, topic: str) -> None:
        self._topic = topic
        self._consumer = clients.consumer(connection(kafka) | _SETTINGS | {"group.id": group})

    def close(self) -> None:
        self._consumer.close()

    def first(self, spans: Mapping[int, range], since: int = 0) -> dict[int, Found]:
        """By partition, the first record in its span that is not known to be older than `since`, if there is one."""
        unread = {number: span for number, span in spans.items() if span}
        found: dict[int, Found] = {}
        if unread:
            # Without this, the client finds the topic a second later.
            self._consumer.list_topics(self._topic, timeout=_TIMEOUT)
            self._consumer.assign([TopicPartition(self._topic, n, span.start) for n, span in unread.items()])
        deadline = time.monotonic() + _TIMEOUT
        while unread:
            if (message := self._consumer.poll(max(0, deadline - time.monotonic()))) is None:
                raise GuardianError(f"cannot read {self._topic}[{min(unread)}]: no answer in {_TIMEOUT:g} s")
            number, offset, error = message.partition() or 0, message.offset() or 0, message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                denied = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
                raise GuardianError(
                    f"cannot read {self._topic}: {'denied; it needs Read on the topic' if denied else error.str()}"
                )
            if number not in unread:
                continue
            deadline = time.monotonic() + _TIMEOUT
            if not error and offset in unread[number]:
                if 0 < (timestamp := message.timestamp()[1]) < since:
                    continue
                found[number] = Found(offset, timestamp if timestamp > 0 else None)
            del unread[number]
            self._consumer.incremental_unassign([TopicPartition(self._topic, number)])
        return found
