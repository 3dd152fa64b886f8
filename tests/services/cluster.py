"""What tests do with a running Kafka cluster."""

import contextlib
import functools
import io
import logging
import socket
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from kio.index import load_response_from_request
from kio.schema.find_coordinator.v3.request import FindCoordinatorRequest
from kio.schema.offset_commit.v8.request import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kio.schema.offset_fetch.v7.request import OffsetFetchRequest
from kio.serial import entity_reader, entity_writer

from tests.services import jvm
from tests.services.waiting import until

_QUIET = {"log_level": 0, "allow.auto.create.topics": False}


def unique(prefix="test"):
    """A topic or group name that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def exchange(host, port, request):
    """One request over a plain socket, so that neither librdkafka nor Guardian's own client is involved."""
    header = request.__header_schema__(
        request_api_key=request.__api_key__,
        request_api_version=request.__version__,
        correlation_id=1,
        client_id="tests",
    )
    sent = io.BytesIO()
    for part in header, request:
        entity_writer(type(part))(sent, part)
    with (
        socket.create_connection((host, port), timeout=15) as connection,
        connection.makefile("rb") as stream,
    ):
        connection.sendall(sent.tell().to_bytes(4) + sent.getvalue())
        size = int.from_bytes(stream.read(4))
        if not size or len(received := stream.read(size)) < size:
            raise ConnectionResetError
    response = load_response_from_request(type(request))
    _, start = entity_reader(response.__header_schema__)(received, 0)
    return entity_reader(response)(received, start)[0]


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
        """Create a topic, wait until each partition has a leader, and return its name."""
        name = name or unique("topic")
        config = {key: str(value) for key, value in (config or {}).items()}
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()

        def has_leaders():
            latest = {TopicPartition(name, index): OffsetSpec.latest() for index in range(partitions)}
            if len(self.admin.list_topics(name, timeout=30).topics[name].partitions) < partitions:
                return False
            return not any(response.exception() for response in self.admin.list_offsets(latest).values())

        until(has_leaders)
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
        producer.list_topics(topic, timeout=30)  # or the first record waits for the next metadata refresh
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

    def commit(self, group, topic, offsets, metadata=""):
        """Commit {partition: offset} for a group that has no members.

        `metadata` is stored exactly, as a JVM stores it. librdkafka would add a NUL.
        """
        partitions = tuple(
            OffsetCommitRequestPartition(
                partition_index=index, committed_offset=offset, committed_metadata=metadata
            )
            for index, offset in offsets.items()
        )
        topics = (OffsetCommitRequestTopic(name=topic, partitions=partitions),)
        self._send_to_coordinator(OffsetCommitRequest(group_id=group, member_id="", topics=topics))

    def committed(self, group, topic):
        """A group's {partition: offset} on a topic, without the partitions that have no commit."""
        return {index: offset for index, (offset, _) in self.commits(group, topic).items()}

    def commits(self, group, topic):
        """The same as {partition: (offset, metadata)}, with the metadata exactly as it is stored."""
        response = self._send_to_coordinator(OffsetFetchRequest(group_id=group, topics=None))
        partitions = [each for entry in response.topics if entry.name == topic for each in entry.partitions]
        return {
            each.partition_index: (each.committed_offset, each.metadata)
            for each in partitions
            if each.committed_offset >= 0
        }

    def coordinator(self, group):
        """The id of the broker that coordinates a group."""
        return until(lambda: self._find_coordinator(group), 120).node_id

    def _find_coordinator(self, group):
        for address in self.bootstrap.split(","):
            host, _, port = address.rpartition(":")
            with contextlib.suppress(OSError):
                if not (found := exchange(host, int(port), FindCoordinatorRequest(key=group))).error_code:
                    return found
        return None

    def _send_to_coordinator(self, request):
        def attempt():
            if not (found := self._find_coordinator(request.group_id)):
                return None
            try:
                response = exchange(found.host, found.port, request)
            except OSError:
                return None
            parts = [response, *(each for topic in response.topics for each in topic.partitions)]
            errors = {part.error_code.name for part in parts if getattr(part, "error_code", 0)}
            assert all("coordinator" in name for name in errors), errors  # it is loading, or has moved
            return None if errors else response

        return until(attempt, 120)

    def tool(self, java_class, *arguments):
        """Run one of Kafka's own tools and return its stdout. `--bootstrap-server` is added unless given."""
        if "--bootstrap-server" not in arguments:
            arguments = ("--bootstrap-server", self.bootstrap, *arguments)
        return jvm.run_kafka_class(java_class, *arguments).stdout
