"""A topic is deleted and made again under clients that stay, and remember its offsets and leader epochs."""

import asyncio

import pytest
from confluent_kafka.admin import NewTopic

from guardian import NeverRetry
from guardian.consume.group import dead_letter_writer
from guardian.consume.group.topics import TopicMonitor
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from tests.consume.conftest import Group
from tests.consume.status import shows
from tests.consume.test_offsets import recording
from tests.consume.test_starts import NEW, replace
from tests.services import kafka as kafka_service
from tests.services.waiting import until, until_async


async def test_a_new_topic_is_read_in_order_though_no_lookup_has_noticed_it(kafka, group, monkeypatch):
    topic, app, seen, release = kafka.create_topic(), group.app(), [], asyncio.Event()
    kafka.produce(topic, ["old"] * 10)

    @app.handler(topic, decode="text", max_in_flight=5, concurrency=1)
    async def handle(record):
        await release.wait()
        seen.append(record.value)

    async with app.running():
        await shows(app, paused={"records": 1})  # So that the next fetch finds the old offset in the new log.
        monkeypatch.setattr(TopicMonitor, "refresh", lambda self: None)
        await asyncio.to_thread(replace, kafka, topic)
        release.set()
        await until_async(lambda: NEW[-1] in seen)
    assert [value for value in seen if value != "old"] == NEW


@pytest.mark.parametrize(
    "settings", [{"group.instance.id": "static"}, {"group.protocol": "consumer"}], ids=["static", "kip-848"]
)
async def test_other_topics_neither_lose_nor_repeat_while_the_client_is_replaced(kafka, group, settings):
    topic, other = kafka.create_topic(), kafka.create_topic()
    kafka.produce(other, map(str, range(10)))
    app, release, calls = group.app(settings), asyncio.Event(), []
    seen = recording(app, topic)

    @app.handler(other, concurrency=1, name="other")
    async def handle(record):
        calls.append(record.offset)
        if record.offset == 5:
            await release.wait()

    async with app.running():
        await until_async(lambda: 5 in calls)
        replace(kafka, topic, 2)
        await shows(app, partitions=0)
        release.set()
        await shows(app, partitions=2)
        await until_async(lambda: len(seen) >= len(NEW) and 9 in calls)
    assert sorted(seen) == sorted(NEW)
    assert calls == list(range(10))


def place(cluster, topic, broker):
    """Make the topic, or make it again, on this broker."""
    if topic in cluster.admin.list_topics(timeout=30).topics:
        cluster.admin.delete_topics([topic])[topic].result()
    new = NewTopic(topic, 1, replica_assignment=[[broker]], config={"min.insync.replicas": "1"})
    cluster.admin.create_topics([new])[topic].result()
    until(lambda: leader(cluster, topic) == broker)


def move(cluster, topic, broker):
    """This raises the leader epoch."""
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "replicas": (broker,)}]}]
    api = Api("alter_partition_reassignments", 45, 0, 0)
    with Admin(cluster.settings, 30) as admin:
        admin.request_any_broker(lambda connection: connection.request(api, {"topics": topics}))
    until(lambda: leader(cluster, topic) == broker)


def leader(cluster, topic):
    partitions = cluster.admin.list_topics(topic, timeout=30).topics[topic].partitions
    return partitions[0].leader if partitions else None


async def test_records_and_dead_letters_flow_in_topics_whose_predecessors_had_changed_leader(monkeypatch):
    monkeypatch.setitem(dead_letter_writer._SETTINGS, "message.timeout.ms", 2000)
    with kafka_service.start(2) as cluster:
        group, topic = Group(cluster), cluster.unique("source")
        both = topic, group.letters_topic(topic)
        for name in both:
            place(cluster, name, 1)
            move(cluster, name, 0)
        app = group.app()

        @app.handler(topic)
        async def handle(record):
            raise NeverRetry("bad")

        async with app.running():
            cluster.produce(topic, ["old"])
            await group.commits(topic, 1)
            for name in both:
                place(cluster, name, 1)
            cluster.produce(topic, ["new", "new"])
            await group.commits(topic, 2)
        assert {letter.value() for letter in group.letters(topic)} == {b"new"}
