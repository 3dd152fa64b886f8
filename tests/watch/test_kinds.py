"""Groups of every kind, and the data that other people's clients leave in them."""

import contextlib
import json
import socket
import struct
import time

import pytest
from confluent_kafka import AcknowledgeType, Consumer, Producer, ShareConsumer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from guardian.service.config import Config
from guardian.service.service import Service
from guardian.watch.sampling.sampler import Sampler
from tests.services.waiting import until


def join_by_hand(kafka, group, protocol_type, assignment=b""):
    """JoinGroup v2 and SyncGroup v0, with what librdkafka would never send."""

    def text(value):
        return struct.pack(">h", len(value)) + value.encode()

    def ask(key, version, body):
        request = struct.pack(">hhi", key, version, 1) + text("odd") + text(group) + body
        broker.sendall(struct.pack(">i", len(request)) + request)
        return stream.read(int.from_bytes(stream.read(4)))[4:]

    host, port = kafka.bootstrap.split(":")
    with socket.create_connection((host, int(port)), 60) as broker, broker.makefile("rb") as stream:
        protocols = struct.pack(">i", 1) + text("default") + struct.pack(">i", 0)
        joined = ask(11, 2, struct.pack(">ii", 300_000, 300_000) + text("") + text(protocol_type) + protocols)
        error, generation, _, length = struct.unpack_from(">4xhi9sh", joined)
        member = text(joined[21 : 21 + length].decode())
        assignments = struct.pack(">i", 1) + member + struct.pack(">i", len(assignment)) + assignment
        assert (error, ask(14, 0, struct.pack(">i", generation) + member + assignments)[:2]) == (0, b"\0\0")


@contextlib.contextmanager
def share_consumer(kafka, group, topic, **settings):
    """A member of a share group that starts from the beginning."""
    earliest = ConfigEntry("share.auto.offset.reset", "earliest", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.GROUP, group, incremental_configs=[earliest])
    kafka.admin.incremental_alter_configs([resource])[resource].result()
    settings |= {"group.id": group, "share.acknowledgement.mode": "explicit", "log_level": 0}
    consumer = ShareConsumer(kafka.settings | settings)
    try:
        consumer.subscribe([topic])
        yield consumer
    finally:
        consumer.close()


def accept(consumer, offsets):
    """Accept the records at these offsets, and release any other that comes with them."""
    left = set(offsets)

    def accepted_all():
        for record in consumer.poll(0.5):
            wanted = record.offset() in left
            consumer.acknowledge(record, AcknowledgeType.ACCEPT if wanted else AcknowledgeType.RELEASE)
            left.discard(record.offset())
        consumer.commit_sync()
        return not left

    until(accepted_all, 90)


def test_groups_of_every_kind_appear_once_each(kafka, watch, join):
    prefix, topic = kafka.unique("kinds"), kafka.create_topic()
    join(f"{prefix}-classic", topic)
    join(f"{prefix}-848", topic, **{"group.protocol": "consumer"})
    join_by_hand(kafka, f"{prefix}-connect", "connect", b"\xff\xfe")
    names = [f"{prefix}-{name}" for name in ("848", "classic", "connect", "share")]
    with share_consumer(kafka, f"{prefix}-share", topic) as share:

        def settled():
            share.poll(0.1)
            report = watch(f"{prefix}-*").read()
            return sum(g.state == "stable" and len(g.topics) == 1 for g in report.groups) == 3 and report

        listed, named = until(settled, interval=0.5), watch(*names).read()

    def kinds(report):
        return [(g.kind, g.members[0].assignment) for g in sorted(report.groups, key=lambda g: g.group)]

    reads = {topic: [0]}
    assert kinds(listed) == [("consumer", reads), ("classic", reads), ("share", reads)]
    assert kinds(named) == [("consumer", reads), ("classic", reads), ("connect", {}), ("share", reads)]
    assert listed.errors == named.errors == []


def test_a_share_group_is_read_checked_and_protected_like_any_other(kafka, guardian):
    group, topic = kafka.unique("share"), kafka.create_topic()
    written = int(time.time()) - 600
    kafka.produce(topic, [{"value": b"x", "timestamp": (written - 3000) * 1000}] * 10)
    with share_consumer(kafka, group, topic) as share:
        accept(share, range(10))
        kafka.produce(topic, [{"value": b"x", "timestamp": written * 1000}] * 20)
        accept(share, range(25, 30))
    kafka.produce(topic, [b"x"] * 11_985)

    for name in group, f"{group}*":
        lag = guardian("lag", "-b", kafka.bootstrap, "-g", name, "--window", "0", "--json", check=True)
        report = json.loads(lag.stdout)
        (reading,) = report["groups"]
        assert (reading["kind"], reading["lag"], report["errors"]) == ("share", 12_000, [])
        assert reading["age"] == pytest.approx(report["time"] - written, abs=2)
        assert guardian("check", "-b", kafka.bootstrap, "-g", name, "--max-lag", "100").returncode == 2

    tool = "org.apache.kafka.tools.consumer.group.ShareGroupCommand"
    assert kafka.tool(tool, "--describe", "--group", group).split()[-1] == "12000"

    rule = {"group": group, "topic": topic, "max_age": "1h"}
    config = {"kafka": kafka.settings, "groups": [group], "protect": [rule], "signal_prefix": kafka.unique()}
    with Service(Config.parse(config), serve=False) as watcher:
        until(lambda: topic in str(watcher.throttle()["topics"]), message=watcher.throttle)
        (protected,) = watcher.throttle()["topics"]
        assert (protected["group"], watcher.throttle()["errors"]) == (group, [])


def test_a_share_group_that_has_finished_old_records_is_as_old_as_its_new_ones(kafka, watch):
    group, topic = kafka.unique("share"), kafka.create_topic()
    kafka.produce(topic, [{"value": b"x", "timestamp": int(time.time() - 3600) * 1000}] * 10)
    with share_consumer(kafka, group, topic) as share:
        accept(share, range(10))
    kafka.produce(topic, [b"x"] * 3)
    (reading,) = watch(group).read().groups
    assert (reading.lag, reading.age < 600) == (3, True)


def test_a_stopped_share_group_keeps_its_position_while_records_arrive(kafka):
    group, topic = kafka.unique("share"), kafka.create_topic()
    kafka.produce(topic, [b"x"] * 500)
    with share_consumer(kafka, group, topic) as share:
        accept(share, range(500))
    producer, positions = Producer(kafka.settings | {"linger.ms": 0}), []
    with contextlib.closing(Sampler(kafka.settings, timeout=30, retry_for=30)) as sampler:
        for _ in range(100):
            positions.append(sampler.sample({group: [topic]}).groups[group].commits[topic][0].offset)
            for _ in range(20):  # They are still on their way during the next sample.
                producer.produce(topic, b"x")
                time.sleep(0.0001)
    assert not producer.flush(30)
    assert set(positions) == {500}


def test_commit_metadata_of_jvm_clients_spoils_no_reading(kafka, watch):
    prefix, topic = kafka.unique("jvm"), kafka.create_topic()
    kafka.produce(topic, [b"x"] * 10)
    written = ["AgAAAaLMBY6/", "x" * 1000, "é\0密\U0001f600", "", None]
    for index, metadata in enumerate(written):
        kafka.commit(f"{prefix}-{index}", topic, {0: 4}, metadata)
    watcher = watch(f"{prefix}-*", age_budget=0)
    for _ in range(50):
        report = watcher.read()
        assert ([group.lag for group in report.groups], report.errors) == ([6] * len(written), [])


@pytest.mark.parametrize(
    "assignment",
    [b"\0", b"\0\0\x7f\xff\xff\xff", b"\0\0\0\0\0\1\0\1t\xff\xff\xff\xff", b"\0\0\0\0\0\1\0\1\xff\0\0\0\0"],
)
def test_an_assignment_that_cannot_be_decoded_is_reported_and_affects_nothing_else(
    kafka, watch, behind, assignment
):
    prefix = kafka.unique("odd")
    for name in "ab":
        behind(3, f"{prefix}-{name}")
    join_by_hand(kafka, f"{prefix}-a", "consumer", assignment)
    report = watch(f"{prefix}-*").read()
    assert sorted((group.lag, len(group.members)) for group in report.groups) == [(3, 0), (3, 1)]
    assert [(error.group, error.minor) for error in report.errors] == [(f"{prefix}-a", True)]


def test_a_name_that_cannot_be_sent_affects_only_that_group(kafka, watch, behind):
    group, _ = behind(3)
    report = watch(group, "half\udcff").read()
    assert [(each.group, each.lag) for each in report.groups] == [(group, 3)]
    assert {error.group for error in report.errors} == {"half\udcff"}


def test_a_response_that_cannot_be_decoded_affects_only_that_group(watch):
    """Kafka stores only valid UTF-8. librdkafka's mock cluster, like other brokers, passes bytes on."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    settings = {"bootstrap.servers": f"{broker.host}:{broker.port}"}
    producer.produce("orders", b"x", partition=0)
    producer.flush(30)
    with Consumer(settings | {"group.id": "good"}) as consumer:
        consumer.commit(offsets=[TopicPartition("orders", 0, 0)], asynchronous=False)
    partition = struct.pack(">iiqh", 1, 0, 0, 2) + b"\xff\xfe"
    commit = b"\0\3odd" + struct.pack(">ihqi", -1, 0, -1, 1) + b"\0\6orders" + partition
    request = struct.pack(">hhih", 8, 2, 1, 0) + commit  # OffsetCommit v2
    with socket.create_connection((broker.host, broker.port), 30) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        assert connection.recv(1000).endswith(b"\0\0")

    report = watch("good", "odd", topics=["orders"], settings=settings).read()
    assert [group.group for group in report.groups] == ["good"]
    assert [(error.group, "cannot be decoded" in error.message) for error in report.errors] == [("odd", True)]
