"""The Kafka consumer, and the workarounds that librdkafka needs. Its methods block, and run on one thread."""

import contextlib
import threading
from collections.abc import Callable, Iterable

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from guardian.consume.log import log
from guardian.consume.scheduler import Place
from guardian.kafka import clients
from guardian.kafka.settings import Settings

_IDLE_POLL = 0.1
_LOOKUP = 5.0


def place_of(partition: TopicPartition) -> Place:
    return partition.topic, partition.partition


def _partitions(places: Iterable[Place], offset: int = -1001) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for topic, partition in places]


class Client:
    def __init__(
        self,
        settings: Settings,
        on_assign: Callable[[list[TopicPartition]], None],
        on_revoke: Callable[[list[Place], bool], None],
    ) -> None:
        """`on_assign` gets the partitions with their commits, and `on_revoke` whether they are already lost."""
        self.consumer = clients.consumer(settings)
        self._on_assign = on_assign
        self._on_revoke = on_revoke
        self._paused: set[Place] = set()
        self._revoked: set[Place] = set()  # during this read
        self._gained: set[Place] = set()
        self._waker: threading.Thread | None = None
        self._closing = False

    def subscribe(self, topics: list[str]) -> None:
        if not topics:
            return self.consumer.unsubscribe()
        return self.consumer.subscribe(
            topics,
            on_assign=self._assigned,
            on_revoke=lambda _, partitions: self._leaving(partitions, lost=False),
            on_lost=lambda _, partitions: self._leaving(partitions, lost=True),
        )

    def read(self, count: int, paused: set[Place]) -> list[Message]:
        """Pause exactly `paused`, and read up to `count` messages, waiting briefly if there is none."""
        if paused != self._paused:
            self._pause(paused)
        self._revoked.clear()
        self._gained.clear()
        # consume() with a timeout would wait for the whole count.
        messages = self.consumer.consume(count, 0)
        if not messages and not self._revoked and not self._gained:
            return [] if (message := self.consumer.poll(_IDLE_POLL)) is None else [message]
        if not self._revoked:
            return messages
        # A message does not say which assignment it came from. Where that is in doubt, read it again.
        stale = self._revoked & {(message.topic(), message.partition()) for message in messages}
        if back := stale & self._gained:
            for commit in self.consumer.committed(_partitions(back)):
                self.seek(place_of(commit), commit.offset if commit.offset >= 0 else OFFSET_BEGINNING)
        return [message for message in messages if (message.topic(), message.partition()) not in stale]

    def seek(self, place: Place, offset: int) -> None:
        with contextlib.suppress(KafkaException):  # it has not begun to fetch, so it has not moved
            self.consumer.seek(TopicPartition(*place, offset))

    def bounds(self, place: Place) -> tuple[int, int]:
        """The log's start and end at the last fetch, negative if unknown. This one does not block."""
        return self.consumer.get_watermark_offsets(TopicPartition(*place), cached=True)

    def close(self) -> None:
        self._closing = True
        if self._waker:
            self._waker.join()
        self.consumer.close()

    def _pause(self, wanted: set[Place]) -> None:
        # Only changes are passed on: a redundant resume() discards the prefetch and refetches from an old offset.
        if pausing := wanted - self._paused:
            self.consumer.pause(_partitions(pausing))
        if resuming := self._paused - wanted:
            self.consumer.resume(_partitions(resuming))
            if not (self._waker and self._waker.is_alive()):
                self._waker = threading.Thread(target=self._wake_fetchers, args=[resuming], daemon=True)
                self._waker.start()
        self._paused = wanted

    def _wake_fetchers(self, places: set[Place]) -> None:
        """resume() leaves a fetcher asleep for up to a second. Any request to its leader wakes it."""
        with contextlib.suppress(KafkaException):
            self.consumer.offsets_for_times(_partitions(places, OFFSET_END), timeout=1)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._closing:  # close() serves a pending assignment, but would leave a request unanswered
            return
        try:
            partitions = consumer.committed(partitions, timeout=_LOOKUP) if partitions else []
        except KafkaException as error:
            log.warning(
                "cannot read the group's commits, so some records may repeat: %s", error.args[0].str()
            )
        self._gained.update(map(place_of, partitions))
        self._on_assign(partitions)

    def _leaving(self, partitions: list[TopicPartition], *, lost: bool) -> None:
        places = list(map(place_of, partitions))
        self._revoked.update(places)
        self._on_revoke(places, lost)
        # A pause outlives its assignment.
        if paused := self._paused.intersection(places):
            self.consumer.resume(_partitions(paused))
            self._paused -= paused
