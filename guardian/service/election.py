"""Picks, by Kafka's own group membership, the one replica of a watcher that publishes."""

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from guardian.kafka import clients
from guardian.kafka.channel import Complain, side_settings
from guardian.kafka.settings import Settings
from guardian.wire.signals import PARTITION, SignalTopics


class Election:
    """Whoever is assigned the overrides' partition leads. Nothing is committed.

    A leader that loses touch with the coordinator goes on until it has joined again. Replacing a frozen
    coordinator takes longer than budgets last, and two publishers for a moment are safer than none.
    """

    def __init__(self, kafka: Settings, topics: SignalTopics, name: str, complain: Complain) -> None:
        self._group, self._complain = topics.election(name), complain
        self._leading = False
        self._consumer = clients.consumer(
            side_settings(kafka, complain)
            | {
                "group.id": self._group,
                "group.protocol": "classic",  # The newer protocol leaves the session to the broker: 45 s.
                "session.timeout.ms": 6000,
                "heartbeat.interval.ms": 1000,
                # A replica that has just started knows least, so it must not take over.
                "partition.assignment.strategy": "cooperative-sticky",
                "enable.auto.commit": False,
            }
        )
        self._consumer.subscribe(
            [topics.overrides], on_assign=self._assigned, on_revoke=self._revoked, on_lost=lambda *_: None
        )

    def leads(self) -> bool:
        """Call often."""
        for message in self._consumer.consume(100, 0):
            if error := message.error():
                denied = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
                why = "it is denied; grant Read on it" if denied else error.str()
                self._complain(f"cannot join group {self._group} to publish budgets: {why}")
        return self._leading

    def close(self) -> None:
        self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Called at the end of every rebalance, with the partitions that are new."""
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        self._leading = any(entry.partition == PARTITION for entry in consumer.assignment())

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._leading &= all(entry.partition != PARTITION for entry in partitions)
