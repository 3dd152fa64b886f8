"""What tests do with a running Kafka cluster."""

import functools
import logging
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.services import jvm
from tests.services.waiting import until

_QUIET = {"log_level": 0, "allow.auto.create.topics": False}


def unique(prefix="test"):
    """A topic or group name that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


class Cluster:
    unique = staticmethod(unique)

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    def __reduce__(self):
        """Another process can use the cluster, but not stop it."""
        return Cluster, (self.bootstrap,)

    @property
    def settings(self):
        return {"bootstrap.servers": self.bootstrap}

    @functools.cached_property
    def admin(self):
        return AdminClient(self.settings | _QUIET)

    def create_topic(self, partitions=1, config=None, *, name=None):
        """Create a topic, wait until each partition answers, and return its name."""
        name = name or unique("topic")
        config = {key: str(value) for key, value in (config or {}).items()}
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()

        def led():
            latest = {TopicPartition(name, index): OffsetSpec.latest() for index in range(partitions)}
            if len(self.admin.list_topics(name, timeout=30).topics[name].partitions) < partitions:
                return False
            return not any(answer.exception() for answer in self.admin.list_offsets(latest).values())

        until(led)
        return name

    def produce(self, topic, records, settings=None):
        """Write records and wait for their acknowledgement.

        Each is a value, a (key, value) pair, or a dict of `Producer.produce` arguments.
        """
        errors = []
        producer = Producer(
            self.settings
            | _QUIET
            | {"enable.idempotence": True, "delivery.report.only.error": True}
            | {"on_delivery": lambda error, _: errors.append(error)}
            | (settings or {})
        )
        producer.list_topics(topic, timeout=30)  # or the first record waits for the next metadata round
        for record in records:
            if isinstance(record, tuple):
                record = {"key": record[0], "value": record[1]}
            elif not isinstance(record, dict):
                record = {"value": record}
            while True:
                try:
                    producer.produce(topic, **record)
                    break
                except BufferError:
                    producer.poll(0.01)
        assert producer.flush(120) == 0, "records were not acknowledged"
        if errors:
            raise KafkaException(errors[0])

    def read(self, topic):
        """Every record that the topic holds now, as confluent-kafka messages."""
        unread = set(self.admin.list_topics(topic, timeout=30).topics[topic].partitions)
        reader = {"group.id": unique("reader"), "enable.partition.eof": True, "enable.auto.commit": False}
        records = []
        with Consumer(self.settings | _QUIET | reader | {"fetch.wait.max.ms": 10}) as consumer:
            consumer.assign([TopicPartition(topic, index, -2) for index in unread])
            while unread:
                record = consumer.poll(60)
                assert record is not None, f"the end of {topic} was not reached"
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
                else:
                    logging.warning("reading %s: %s", topic, record.error())
        return records

    def commit(self, group, topic, offsets):
        """Commit {partition: offset} for a group that has no members."""
        commits = [TopicPartition(topic, *pair) for pair in offsets.items()]
        self._ask_coordinator(group, lambda consumer: consumer.commit(offsets=commits, asynchronous=False))

    def committed(self, group, topic):
        """A group's {partition: offset} on a topic, without the partitions that have no commit."""
        indexes = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
        partitions = [TopicPartition(topic, index) for index in indexes]
        commits = self._ask_coordinator(group, lambda consumer: consumer.committed(partitions, timeout=60))
        return {commit.partition: commit.offset for commit in commits if commit.offset >= 0}

    def _ask_coordinator(self, group, ask):
        def answered():
            with Consumer(
                self.settings | _QUIET | {"group.id": group, "enable.auto.commit": False}
            ) as consumer:
                try:
                    return [ask(consumer)]
                except KafkaException as failure:
                    if "COORDINATOR" not in failure.args[0].name():  # it is loading, or has moved
                        raise
            return None

        return until(answered, 120)[0]

    def tool(self, java_class, *arguments):
        """Run one of Kafka's own tools and return its stdout. `--bootstrap-server` is added unless given."""
        if "--bootstrap-server" not in arguments:
            arguments = ("--bootstrap-server", self.bootstrap, *arguments)
        return jvm.run_kafka_class(java_class, *arguments).stdout
