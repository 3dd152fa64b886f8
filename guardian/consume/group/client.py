"""The Kafka consumer, and the workarounds that librdkafka needs. Its methods block, and run on one thread."""

import contextlib
import threading
from collections.abc import Callable, Iterable

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from guardian.consume import log
from guardian.consume.group.committed import Committed, read_commits
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import PartitionId

_POLL_TIMEOUT = 0.1


def _tp(partition: TopicPartition) -> PartitionId:
    return partition.topic, partition.partition


def _partitions(tps: Iterable[PartitionId], offset: int = -1001) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for topic, partition in tps]


class Client:
    def __init__(
        self,
        settings: Settings,
        on_assign: Callable[[dict[PartitionId, Committed]], None],
        on_revoke: Callable[[list[PartitionId], bool], dict[PartitionId, int]],
        lookup_timeout: float = 5.0,
    ) -> None:
        """`on_assign` gets the partitions with their commits, and `on_revoke` whether they are already lost.

        `on_revoke` returns the offsets below which every record is finished, where it knows them.
        `lookup_timeout` bounds the reading of commits at an assignment.
        """
        self.consumer = clients.consumer(settings)
        self._settings = settings
        self._lookup_timeout = lookup_timeout
        self._admin: Admin | None = None
        self._on_assign = on_assign
        self._on_revoke = on_revoke
        self._paused: set[PartitionId] = set()
        # During this read:
        self._revoked: dict[PartitionId, int | None] = {}  # With what `on_revoke` returned.
        self._gained: dict[PartitionId, Committed | None] = {}  # None if it could not be read.
        self._waker: threading.Thread | None = None
        self._closing = False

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
        """Pause exactly `paused`, and read up to `count` messages, waiting briefly if there is none."""
        if paused != self._paused:
            self._pause(paused)
        self._revoked.clear()
        self._gained.clear()
        # consume() with a timeout would wait for the whole count.
        messages = self.consumer.consume(count, 0)
        if not messages and not self._revoked and not self._gained:
            return [] if (message := self.consumer.poll(_POLL_TIMEOUT)) is None else [message]
        if not self._revoked:
            return messages
        # A message does not say which assignment it came from. Where that is in doubt, read it again.
        stale = self._revoked.keys() & {(message.topic(), message.partition()) for message in messages}
        for tp in self._gained.keys() & stale:
            self._read_again(tp, [m.offset() for m in messages if (m.topic(), m.partition()) == tp])
        return [message for message in messages if (message.topic(), message.partition()) not in stale]

    def seek(self, tp: PartitionId, offset: int) -> None:
        with contextlib.suppress(KafkaException):  # It has not begun to fetch, so it has not moved.
            self.consumer.seek(TopicPartition(*tp, offset))

    def watermarks(self, tp: PartitionId) -> tuple[int, int]:
        """The log's start and end at the last fetch, negative if unknown. This one does not block."""
        return self.consumer.get_watermark_offsets(TopicPartition(*tp), cached=True)

    def stop_lookups(self) -> None:
        """Take no more assignments, and give up reading the commits of one. Any thread may call this."""
        self._closing = True
        if admin := self._admin:
            admin.close()

    def close(self) -> None:
        self.stop_lookups()
        if self._waker:
            self._waker.join()
        self.consumer.close()

    def _read_again(self, tp: PartitionId, dropped: list[int | None]) -> None:
        """Go back to the commit, or if that is unknown, to the first record that may not be finished."""
        if commit := self._gained[tp]:
            self.seek(tp, commit.offset if commit.offset >= 0 else OFFSET_BEGINNING)
        elif offsets := [at for at in (self._revoked[tp], *dropped) if at is not None and at >= 0]:
            self.seek(tp, min(offsets))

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
        tps = list(map(_tp, partitions))
        commits = self._read_commits(tps) if tps and not self._closing else {}
        self._gained |= {tp: commits.get(tp) for tp in tps}
        if not self._closing:
            self._on_assign({tp: commits.get(tp, Committed()) for tp in tps})

    def _read_commits(self, tps: list[PartitionId]) -> dict[PartitionId, Committed]:
        """Empty if it fails. librdkafka finds the offsets by itself, so only their metadata is missed."""
        try:
            # A new client each time: rebalances are rare, and an idle connection may be dropped unnoticed.
            with Admin(connection(self._settings), self._lookup_timeout) as self._admin:
                return read_commits(self._admin, self._settings["group.id"], tps)
        except GuardianError as error:
            if not self._closing:
                log.warning("cannot read the group's commits, so some records may repeat: %s", error)
            return {}

    def _handle_revoke(self, partitions: list[TopicPartition], *, lost: bool) -> None:
        tps = list(map(_tp, partitions))
        finished_below = self._on_revoke(tps, lost)
        self._revoked |= {tp: finished_below.get(tp, self._revoked.get(tp)) for tp in tps}
        # librdkafka would keep the pause if the partition were assigned again.
        if paused := self._paused.intersection(tps):
            self.consumer.resume(_partitions(paused))
            self._paused -= paused
