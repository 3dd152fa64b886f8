"""The Kafka consumer, and the workarounds that librdkafka needs. Its methods block, and run on one thread."""

import contextlib
import struct
import threading
from collections.abc import Callable, Iterable, Mapping

from confluent_kafka import OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from guardian.kafka import clients
from guardian.kafka.settings import Settings
from guardian.kafka.topics import PartitionId

_POLL_TIMEOUT = 0.1
_CALLBACK_WAIT = 0.02  # For the assignment that follows a cooperative revocation.


def _tp(partition: TopicPartition) -> PartitionId:
    return partition.topic, partition.partition


def _partitions(tps: Iterable[PartitionId], offset: int = -1001) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for topic, partition in tps]


class Client:
    def __init__(
        self,
        settings: Settings,
        on_assign: Callable[[list[PartitionId]], None],
        on_revoke: Callable[[list[PartitionId], bool], None],
    ) -> None:
        """Partitions arrive paused at offset 0: `seek` them, and then leave them out of a read's `paused`.

        `on_revoke` is also told whether the partitions are already lost.
        """
        self.consumer = clients.consumer(settings)
        self._kip_848 = str(settings.get("group.protocol")).lower() == "consumer"
        self._incremental = self._kip_848 or "cooperative" in str(
            settings.get("partition.assignment.strategy")
        )
        self._on_assign = on_assign
        self._on_revoke = on_revoke
        self._paused: set[PartitionId] = set()
        self._rebalanced = False  # During this read.
        self._closed = False
        self.membership: bytes | None = None  # The group metadata as last read, if it is a member's.
        self._waker: threading.Thread | None = None

    def subscribe(self, topics: list[str]) -> None:
        if not topics:
            return self.consumer.unsubscribe()
        return self.consumer.subscribe(
            topics,
            on_assign=self._handle_assign,
            on_revoke=lambda _, partitions: self._handle_revoke(partitions, lost=False),
            on_lost=lambda _, partitions: self._handle_revoke(partitions, lost=True),
        )

    def read(self, count: int, paused: set[PartitionId]) -> list[Message]:
        """Pause exactly `paused`, and read up to `count` messages, waiting briefly if there is none.

        The messages may include some of a partition that was revoked during the read.
        """
        if paused != self._paused:
            self._pause(paused)
        self._rebalanced = False
        # consume() with a timeout would wait for the whole count.
        messages = self.consumer.consume(count, 0)
        if messages or self._rebalanced:
            return messages
        return [] if (message := self.consumer.poll(_POLL_TIMEOUT)) is None else [message]

    def seek(self, positions: Mapping[PartitionId, tuple[int, int]]) -> list[PartitionId]:
        """Move each partition to an offset, with the leader epoch of the record before it. Returns those moved.

        librdkafka then asks the leader where that epoch ends, and goes back if the log was truncated.
        """
        moved = []
        for tp, (offset, epoch) in positions.items():
            with contextlib.suppress(KafkaException):  # librdkafka has not yet taken up the assignment.
                self.consumer.seek(TopicPartition(*tp, offset, leader_epoch=epoch))
                moved.append(tp)
        return moved

    def watermarks(self, tp: PartitionId) -> tuple[int, int]:
        """The log's start and end at the last fetch, negative if unknown. This one does not block."""
        return self.consumer.get_watermark_offsets(TopicPartition(*tp), cached=True)

    def epoch_before(self, tp: PartitionId, offset: int) -> int:
        """The leader epoch of a transaction's marker that was just passed, or -1. This one does not block."""
        (position,) = self.consumer.position([TopicPartition(*tp)])
        return (
            position.leader_epoch if position.offset == offset and position.leader_epoch is not None else -1
        )

    def has_member_epoch(self) -> bool:
        """Under KIP-848 a member that gets no partition gets no callback. Only its epoch shows that it has joined."""
        self.read_membership()
        return self._kip_848 and bool(self.membership)

    def read_membership(self) -> None:
        """Kafka would take a transaction's offsets with no generation from anyone, a fenced member too."""
        if not self._closed:
            metadata = self.consumer.consumer_group_metadata()
            _, generation = struct.unpack_from("=7si", metadata)  # After "CGMDv2:".
            self.membership = metadata if generation > 0 else None

    def close(self) -> None:
        """Rebalance callbacks that are waiting are served first.

        Otherwise close() would serve one of them and then its own. That second one races with the group's end,
        and can wait for ever with the GIL held.
        """
        self._rebalanced = self._incremental and not self._closed
        while self._rebalanced:
            self._rebalanced = False
            self.consumer.poll(_CALLBACK_WAIT)
        self._closed = True
        if self._waker:
            self._waker.join()
        self.consumer.close()

    def _pause(self, wanted: set[PartitionId]) -> None:
        # Only changes are passed on: a redundant resume() discards the prefetch and refetches from an old offset.
        if pausing := wanted - self._paused:
            self.consumer.pause(_partitions(pausing))
        if resuming := self._paused - wanted:
            self.consumer.resume(_partitions(resuming))
            if not (self._waker and self._waker.is_alive()):
                self._waker = threading.Thread(target=self._wake_fetchers, args=[resuming], daemon=True)
                self._waker.start()
        self._paused = wanted

    def _wake_fetchers(self, tps: set[PartitionId]) -> None:
        """resume() leaves a fetcher asleep for up to a second. Any request to its leader wakes it."""
        with contextlib.suppress(KafkaException):
            self.consumer.offsets_for_times(_partitions(tps, OFFSET_END), timeout=1)

    def _handle_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        """librdkafka must neither fetch nor look up an offset yet: a late answer would undo the seek."""
        tps = list(map(_tp, partitions))
        for tp in tps:
            self.watermarks(
                tp
            )  # This makes librdkafka know the partition. It would not pause an unknown one.
        self._pause(self._paused.union(tps))
        (self.consumer.incremental_assign if self._incremental else self.consumer.assign)(_partitions(tps, 0))
        self._rebalanced = True
        self.read_membership()
        self._on_assign(tps)

    def _handle_revoke(self, partitions: list[TopicPartition], *, lost: bool) -> None:
        tps = list(map(_tp, partitions))
        self._rebalanced = True
        self.read_membership()
        self._on_revoke(tps, lost)
        self._paused = self._paused.difference(tps)
