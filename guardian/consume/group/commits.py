"""Commits offsets, and retries commits that fail. It runs on the client's thread."""

import math
import time
from collections.abc import Callable, Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from guardian.consume import log
from guardian.consume.processing.offsets import Checkpoint
from guardian.consume.processing.scheduler import PartitionState
from guardian.logs import RateLimitedLog
from guardian.wire import commit_metadata

LAST_COMMIT_TIMEOUT = 3.0  # For how long the last commit is retried.
REBALANCING = {
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.STALE_MEMBER_EPOCH,
}
_NOT_A_MEMBER = {KafkaError.UNKNOWN_MEMBER_ID, KafkaError.FENCED_INSTANCE_ID, KafkaError._ASSIGNMENT_LOST}


class CommitManager:
    def __init__(self) -> None:
        self._sent: dict[PartitionState, Checkpoint] = {}  # At most one commit is in flight.
        self._stored: dict[PartitionState, Checkpoint] = {}
        self._max_length = commit_metadata.MAX_LENGTH
        self._log = RateLimitedLog(log)

    def commit_async(self, consumer: Consumer, checkpoints: Mapping[PartitionState, Checkpoint]) -> None:
        """Commit, without waiting, what the broker is not known to have. `on_commit` gets the result."""
        self._stored = {p: checkpoint for p, checkpoint in self._stored.items() if p in checkpoints}
        changed = {
            p: checkpoint for p, checkpoint in checkpoints.items() if self._stored.get(p) != checkpoint
        }
        if changed and not self._sent:
            try:
                consumer.commit(offsets=self._offsets(changed), asynchronous=True)
            except KafkaException as failure:
                self._failed(failure.args[0], changed)
            else:
                self._sent = changed

    def on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        sent, self._sent = self._sent, {}
        if not (error := error or next((p.error for p in partitions if p.error), None)):
            self._stored |= sent
        elif error.code() not in REBALANCING:
            self._failed(error, sent)

    def commit_last(
        self,
        consumer: Consumer,
        to_commit: Callable[[], Mapping[PartitionState, Checkpoint] | None],
        *,
        in_callback: bool,
    ) -> None:
        """The last commit of revoked partitions. It blocks, and retries for a few seconds.

        `to_commit` is asked before each try, since a topic may be deleted between two.
        """
        deadline = math.inf
        while checkpoints := to_commit():
            asked = time.monotonic()
            try:
                results = consumer.commit(offsets=self._offsets(checkpoints), asynchronous=False)
                error = next((result.error for result in results if result.error), None)
            except KafkaException as failure:
                error = failure.args[0]
            if error is None:
                return
            if error.code() in REBALANCING:  # It may have queued behind a JoinGroup for a whole rebalance.
                deadline += time.monotonic() - asked
            deadline = min(deadline, time.monotonic() + LAST_COMMIT_TIMEOUT)
            if error.code() in _NOT_A_MEMBER or time.monotonic() > deadline:
                self._log(f"the last commit failed, so some finished records will repeat: {error.str()}")
                return
            self._shrink_metadata(error, checkpoints)
            time.sleep(0.05)
            if not in_callback:  # librdkafka may need a rebalance callback served before it can join again.
                consumer.poll(0)

    def _offsets(self, checkpoints: Mapping[PartitionState, Checkpoint]) -> list[TopicPartition]:
        return [
            TopicPartition(
                partition.topic,
                partition.number,
                checkpoint.offset,
                commit_metadata.encode(
                    checkpoint.offset, checkpoint.finished, self._max_length, checkpoint.log
                ),
                checkpoint.leader_epoch,
            )
            for partition, checkpoint in checkpoints.items()
        ]

    def _failed(self, error: KafkaError, checkpoints: Mapping[PartitionState, Checkpoint]) -> None:
        if not self._shrink_metadata(error, checkpoints):
            self._log(f"a commit failed, and will be retried: {error.str()}")

    def _shrink_metadata(self, error: KafkaError, checkpoints: Mapping[PartitionState, Checkpoint]) -> bool:
        """A broker may allow less metadata than the default. If that was the error, write less from now on."""
        if too_large := error.code() == KafkaError.OFFSET_METADATA_TOO_LARGE:
            self._max_length = max(len(offset.metadata or "") for offset in self._offsets(checkpoints)) // 2
        return too_large
