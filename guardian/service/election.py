"""Uses a Kafka consumer group to elect the one watcher replica that does a job, and to keep its notes."""

from collections.abc import Callable

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from guardian.kafka import clients
from guardian.kafka.channel import signal_settings
from guardian.kafka.settings import Settings
from guardian.wire.signals import PARTITION


class Election:
    """The replica that is assigned the topic's partition is the publisher. Its commits only carry a note.

    A publisher that loses its coordinator keeps publishing until it has rejoined. Replacing a frozen
    coordinator takes longer than a budget's TTL, and two publishers for a moment are safer than none.
    """

    def __init__(
        self, kafka: Settings, topic: str, group: str, job: str, on_error: Callable[[str], None]
    ) -> None:
        self.joined = False  # Whether this replica has ever learnt if it is the publisher.
        self._group, self._job, self._on_error = group, job, on_error
        self._topic, self._elected = topic, False
        self._consumer = clients.consumer(
            signal_settings(kafka, on_error)
            | {
                "group.id": self._group,
                "group.protocol": "classic",  # Under KIP-848 the broker sets the session timeout: 45 s.
                "session.timeout.ms": 6000,
                "heartbeat.interval.ms": 1000,
                # A replica that has just started has no estimates yet, so it must not take over.
                "partition.assignment.strategy": "cooperative-sticky",
                "enable.auto.commit": False,
                "on_commit": self._on_commit,
            }
        )
        self._consumer.subscribe(
            [topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=lambda *_: None
        )

    def poll(self) -> bool:
        """Returns whether this replica is the publisher. Call it often, since it drives rebalances."""
        for message in self._consumer.consume(100, 0):
            if error := message.error():
                denied = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
                why = "access is denied; grant Read on the group" if denied else error.str()
                self._on_error(f"cannot join group {self._group} to {self._job}: {why}")
        return self._elected

    def read_note(self) -> str | None:
        """What a publisher last wrote, or None if Kafka does not say at once."""
        try:
            [commit] = self._consumer.committed([TopicPartition(self._topic, PARTITION)], timeout=0.5)
        except KafkaException:
            return None
        return None if commit.error else commit.metadata or ""

    def write_note(self, text: str) -> None:
        """For the publisher. It does not wait for Kafka."""
        # At the end of the log, so that lag monitors have nothing to report.
        _, end = self._consumer.get_watermark_offsets(TopicPartition(self._topic, PARTITION), cached=True)
        self._consumer.commit(offsets=[TopicPartition(self._topic, PARTITION, max(end, 0), text)])

    def close(self) -> None:
        self._consumer.close()

    def _on_commit(self, error: KafkaError | None, _: list[TopicPartition]) -> None:
        if error and error.code() != KafkaError.REBALANCE_IN_PROGRESS:
            self._on_error(f"cannot store the known capacities in group {self._group}: {error.str()}")

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Called at the end of every rebalance, with the partitions that are new."""
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        self._elected = any(entry.partition == PARTITION for entry in consumer.assignment())
        self.joined = True

    def _on_revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._elected &= all(entry.partition != PARTITION for entry in partitions)
