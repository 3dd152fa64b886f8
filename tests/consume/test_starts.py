"""Where a partition starts: after its topic is replaced, grows or is truncated, and while a coordinator moves."""

import asyncio
import contextlib
import datetime
import io
import threading

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions
from kio.schema.errors import ErrorCode
from kio.schema.offset_fetch.v8.response import OffsetFetchResponse, OffsetFetchResponseGroup
from kio.serial import entity_writer

from guardian.consume.group.topics import TopicMonitor
from guardian.kafka.auth import tls
from guardian.kafka.settings import unsupported
from guardian.wire import commit_metadata
from tests.consume.conftest import PROTOCOLS, Group
from tests.consume.status import shows
from tests.consume.test_offsets import recording
from tests.services import kafka as kafka_service
from tests.services.ports import free_port
from tests.services.waiting import until, until_async

LATEST = {"auto.offset.reset": "latest", "topic.metadata.refresh.interval.ms": 500}
NEW = [f"new {n}" for n in range(30)]


def replace(kafka, topic, partitions=1):
    kafka.admin.delete_topics([topic])[topic].result()
    until(lambda: topic not in kafka.admin.list_topics(timeout=30).topics)
    kafka.create_topic(partitions, name=topic)
    kafka.produce(topic, NEW)


def grow(kafka, topic, partitions):
    """Add a partition, and write `NEW` to it."""
    kafka.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
    until(lambda: len(kafka.admin.list_topics(topic, timeout=30).topics[topic].partitions) == partitions)
    kafka.produce(topic, [{"value": value, "partition": partitions - 1} for value in NEW])


async def read_to(total, group, topic, settings=None):
    """The values that a new member handles until the group's commits add up to `total`."""
    seen = recording(app := group.app(settings), topic, concurrency=1)
    async with app.running():
        await group.commits(topic, total)
    return seen


def held(group, topic):
    """An app that finishes no record at offset 9 until the event is set."""
    app, release = group.app(), asyncio.Event()

    @app.handler(topic)
    async def handle(record):
        if record.offset == 9:
            await release.wait()

    return app, release


@pytest.fixture
def lookups(monkeypatch):
    """Lookups of topics hang while this event is clear."""
    answering, refresh = threading.Event(), TopicMonitor.refresh
    answering.set()
    monkeypatch.setattr(TopicMonitor, "refresh", lambda self: answering.wait() and refresh(self))
    yield answering
    answering.set()


@pytest.mark.parametrize("lookups_hang", [False, True])
async def test_a_topic_replaced_during_a_stop_is_read_whole(kafka, group, lookups, lookups_hang):
    topic = kafka.create_topic()
    kafka.produce(topic, ["old"] * 10)
    app, release = held(group, topic)
    serving = asyncio.create_task(app.serve(stop := asyncio.Event()))
    await group.commits(topic, 9)
    stop.set()
    await until_async(lambda: app.status()["state"] == "stopping")
    if lookups_hang:
        lookups.clear()
    await asyncio.to_thread(replace, kafka, topic)
    release.set()
    await serving
    lookups.set()
    # A commit that could not be checked is stored, and the next member must see through it.
    assert await group.committed(topic) == ({0: 10} if lookups_hang else {})
    assert await read_to(30, group, topic, LATEST if lookups_hang else None) == NEW


async def test_a_topic_replaced_during_a_rebalance_is_read_whole(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, ["old"] * 10)
    first, second, release, seen = group.app(), group.app(), asyncio.Event(), []

    async def handle(record):
        if record.value == b"old":
            await release.wait()
        else:
            seen.append(record.value.decode())

    for app in first, second:
        app.handler(topic)(handle)
    async with first.running():
        await shows(first, running=10)
        async with second.running():
            await shows(first, partitions=0)
            await asyncio.to_thread(replace, kafka, topic)
            release.set()
            await group.commits(topic, 30)
    assert sorted(seen) == sorted(NEW)


async def test_commits_and_reads_go_on_while_lookups_hang(kafka, group, lookups):
    topic = kafka.create_topic()
    recording(app := group.app(), topic)
    async with app.running():
        await shows(app, partitions=1)
        lookups.clear()
        for total in 1, 2:
            await asyncio.to_thread(kafka.produce, topic, ["x"])
            await group.commits(topic, total)


async def test_latest_skips_only_what_was_written_before_the_group_began(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, ["old"] * 10)
    seen = recording(app := group.app(LATEST), topic, concurrency=1)
    async with app.running():
        await group.commits(topic, 10)
        grow(kafka, topic, 2)  # blocks the loop, so that the records are there first
        await group.commits(topic, 40)
    assert seen == NEW

    grow(kafka, topic, 3)  # This member is new, so only the commits can tell it that the partition is.
    assert await read_to(70, group, topic, LATEST) == NEW


async def test_partitions_start_with_settings_that_only_librdkafka_supports(kafka, group, monkeypatch):
    def refuse(settings):
        raise unsupported("ssl.curves.list", "remove it")

    monkeypatch.setattr(tls, "context", refuse)
    topic = kafka.create_topic(2)
    kafka.produce(topic, [{"value": value, "partition": n} for n in (0, 1) for value in NEW])
    kafka.commit(group.name, topic, {0: 20}, commit_metadata.encode(20, [range(21, 30)]) + "\0")
    assert sorted(await read_to(60, group, topic)) == sorted([NEW[20], *NEW])


async def test_latest_reads_a_topic_that_comes_or_is_replaced_later_from_its_start(kafka, group):
    topic = kafka.unique("late")
    seen = recording(app := group.app(LATEST), topic)
    async with app.running():
        await until_async(lambda: app.status()["ready"])
        kafka.create_topic(name=topic)
        kafka.produce(topic, ["first"])
        await until_async(lambda: seen == ["first"])
        replace(kafka, topic)
        await until_async(lambda: set(seen) >= set(NEW))


@pytest.fixture(scope="module")
def proxied():
    """A broker that may be restarted, with a listener at one port that it advertises as another."""
    ports = free_port(), free_port()
    with kafka_service.start(listeners={"PROXIED": ("PLAINTEXT", *ports)}) as cluster:
        yield cluster, *ports


def not_coordinator(request, group):
    """The framed answer to an OffsetFetch of version 8 or 9, which are alike."""
    groups = (OffsetFetchResponseGroup(group_id=group, topics=(), error_code=ErrorCode.not_coordinator),)
    response, body = OffsetFetchResponse(throttle_time=datetime.timedelta(), groups=groups), io.BytesIO()
    entity_writer(OffsetFetchResponse)(body, response)
    answer = request[8:12] + b"\0" + body.getvalue()
    return len(answer).to_bytes(4) + answer


async def test_a_partition_starts_though_its_coordinator_moves_at_the_assignment(proxied):
    cluster, port, advertised = proxied
    group, topic, refused = Group(cluster), cluster.create_topic(), []
    cluster.produce(topic, NEW)
    cluster.commit(group.name, topic, {0: 20})

    async def frames(stream):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while size := await stream.readexactly(4):
                yield size + await stream.readexactly(int.from_bytes(size))

    async def relay(from_client, to_client):
        """Answers the first OffsetFetch of each connection with NOT_COORDINATOR."""
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", port)
        forged = {}  # By correlation id.

        async def answer():
            async for frame in frames(from_broker):
                to_client.write(forged.get(frame[4:8], frame))

        answering = asyncio.create_task(answer())
        async for frame in frames(from_client):
            if frame[4:6] == b"\0\x09" and not forged:
                forged[frame[8:12]] = not_coordinator(frame, group.name)
                refused.append(frame)
            to_broker.write(frame)
        answering.cancel()
        to_broker.close()
        to_client.close()

    with contextlib.closing(await asyncio.start_server(relay, "127.0.0.1", advertised)):
        assert await read_to(30, group, topic, {"bootstrap.servers": f"127.0.0.1:{advertised}"}) == NEW[20:]
    assert refused


async def test_commits_have_a_leader_epoch_by_which_a_restart_notices_a_truncated_log(proxied):
    """The log ends up as if ten more records of its first leader had been lost, and others written instead."""
    cluster = proxied[0]
    group, topic = Group(cluster), cluster.create_topic()
    cluster.produce(topic, ["old"] * 10)
    await asyncio.to_thread(cluster.stop_broker)
    await asyncio.to_thread(cluster.start_broker)
    cluster.produce(topic, NEW)
    old_epoch, new_epoch = (cluster.read(topic)[index].leader_epoch() for index in (0, -1))
    assert old_epoch < new_epoch

    with Consumer(cluster.settings | {"group.id": group.name}) as outsider:

        def committed_epoch():
            return outsider.committed([TopicPartition(topic, 0)], 60)[0].leader_epoch

        app, release = held(group, topic)
        async with app.running():
            await until_async(
                lambda: commit_metadata.decode(9, group.metadata(topic)) == [range(10, 40)], interval=0.3
            )
            assert committed_epoch() == old_epoch
            release.set()
        assert committed_epoch() == new_epoch

        outsider.commit(offsets=[TopicPartition(topic, 0, 20, "", old_epoch)], asynchronous=False)
        assert await read_to(40, group, topic) == NEW

        log = commit_metadata.LogIdentity(None, 1, old_epoch)
        metadata = commit_metadata.encode(5, [range(6, 20)], log=log)
        outsider.commit(offsets=[TopicPartition(topic, 0, 5, metadata, old_epoch)], asynchronous=False)
        assert await read_to(40, group, topic) == ["old", *NEW]


@pytest.mark.parametrize(
    "protocol", [PROTOCOLS["eager"], PROTOCOLS["cooperative"]], ids=["eager", "cooperative"]
)
async def test_every_partition_is_read_when_a_topic_comes_back_smaller_and_then_as_before(
    kafka, group, protocol
):
    """librdkafka compares the number of partitions with its last refresh, not with the last assignment."""
    topic, rare_refresh = kafka.create_topic(4), protocol | {"topic.metadata.refresh.interval.ms": 300_000}
    first, second = group.app(rare_refresh), group.app(rare_refresh)
    for app in first, second:
        recording(app, topic)
    async with first.running():
        await shows(first, partitions=4)
        replace(kafka, topic, 2)
        async with second.running():
            await shows(second, partitions=1)
            await group.commits(topic, 30)
            replace(kafka, topic, 4)
            await shows(second, partitions=2)
            await shows(first, partitions=2)
