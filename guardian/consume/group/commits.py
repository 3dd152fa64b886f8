"""FetchFairness ledgers into commits, and makes again those that fail. It runs on the client's thread."""

import math
import time
from collections.abc import Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from guardian.consume.log import Sparing
from guardian.consume.processing.offsets import Checkpoint
from guardian.consume.processing.scheduler import PartitionState
from guardian.wire import commit_metadata

_LAST_CHANCE = 3.0
_MET_A_REBALANCE = {
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.STALE_MEMBER_EPOCH,
}
_NO_LONGER_OURS = {KafkaError.UNKNOWN_MEMBER_ID, KafkaError.FENCED_INSTANCE_ID, KafkaError._ASSIGNMENT_LOST}


class CommitManager:
    def __init__(self) -> None:
        self._sent: dict[PartitionState, Checkpoint] = {}  # at most one commit is on its way
        self._stored: dict[PartitionState, Checkpoint] = {}
        self._max_length = commit_metadata.MAX_LENGTH
        self._log = Sparing()

    def send(self, consumer: Consumer, checkpoints: Mapping[PartitionState, Checkpoint]) -> None:
        """Commit, without waiting, what the broker is not known to have. `answered` gets the result."""
        self._stored = {claim: point for claim, point in self._stored.items() if claim in checkpoints}
        news = {claim: point for claim, point in checkpoints.items() if self._stored.get(claim) != point}
        if news and not self._sent:
            try:
                consumer.commit(offsets=self._offsets(news), asynchronous=True)
            except KafkaException as failure:
                self._failed(failure.args[0], news)
            else:
                self._sent = news

    def answered(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        sent, self._sent = self._sent, {}
        if not (error := error or next((p.error for p in partitions if p.error), None)):
            self._stored |= sent
        elif error.code() not in _MET_A_REBALANCE:
            self._failed(error, sent)

    def finish(self, consumer: Consumer, checkpoints: Mapping[PartitionState, Checkpoint]) -> None:
        """The last commit of partitions that are leaving. It waits, and tries for a few seconds."""
        deadline = math.inf
        while checkpoints:
            try:
                results = consumer.commit(offsets=self._offsets(checkpoints), asynchronous=False)
                error = next((result.error for result in results if result.error), None)
            except KafkaException as failure:
                error = failure.args[0]
            if error is None:
                return
            # From the first answer, which may have waited out a whole rebalance behind the request to join.
            deadline = min(deadline, time.monotonic() + _LAST_CHANCE)
            if error.code() in _NO_LONGER_OURS or time.monotonic() > deadline:
                self._log(f"the last commit failed, so some finished records will repeat: {error.str()}")
                return
            self._shorten(error, checkpoints)
            time.sleep(0.05)

    def _offsets(self, checkpoints: Mapping[PartitionState, Checkpoint]) -> list[TopicPartition]:
        return [
            TopicPartition(
                claim.topic, claim.partition, point.offset, commit_metadata.encode(*point, self._max_length)
            )
            for claim, point in checkpoints.items()
        ]

    def _failed(self, error: KafkaError, checkpoints: Mapping[PartitionState, Checkpoint]) -> None:
        if not self._shorten(error, checkpoints):
            self._log(f"a commit failed, and will be made again: {error.str()}")

    def _shorten(self, error: KafkaError, checkpoints: Mapping[PartitionState, Checkpoint]) -> bool:
        """A broker may allow less metadata than the default."""
        if too_large := error.code() == KafkaError.OFFSET_METADATA_TOO_LARGE:
            self._max_length = max(len(offset.metadata or "") for offset in self._offsets(checkpoints)) // 2
        return too_large
