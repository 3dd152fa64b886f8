import asyncio
import re

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from guardian.wire import commit_metadata
from tests.consume.conftest import Group
from tests.consume.status import shows, status
from tests.services import kafka as kafka_service
from tests.services.waiting import until, until_async


def recording(app, *topics, skip=lambda record: False, **options):
    """Adds a handler that notes values, and never returns for records to `skip`."""
    seen = []

    @app.handler(*topics, decode="text", **options)
    async def handle(record):
        if skip(record):
            await asyncio.Event().wait()
        seen.append(record.value)

    return seen


async def test_records_finished_beyond_a_gap_are_not_replayed_unless_the_group_is_reset(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, map(str, range(3000)))
    seen = recording(app := group.app(grace=3), topic, skip=lambda record: record.offset in (5, 2000))
    async with app.running():
        await until_async(lambda: len(seen) == 2998)
        await until_async(
            lambda: commit_metadata.decode(5, group.metadata(topic))[1:] == [range(2001, 3000)], interval=0.5
        )

    seen = recording(app := group.app(grace=3), topic, skip=lambda record: record.offset == 5)
    async with app.running():
        await until_async(
            lambda: commit_metadata.decode(5, group.metadata(topic)) == [range(6, 3000)], interval=0.5
        )
    assert seen == ["2000"]

    kafka.commit(group.name, topic, {0: 5})
    seen = recording(app := group.app(), topic)
    async with app.running():
        await group.commits(topic, 3000)
    assert len(seen) == 2995


async def test_a_broker_that_allows_little_metadata_still_gets_commits():
    with kafka_service.start(properties={"offset.metadata.max.bytes": 40}) as cluster:
        topic, group = cluster.create_topic(), Group(cluster)
        cluster.produce(topic, map(str, range(3000)))
        holes = {n * n for n in range(3, 50)}
        seen = recording(app := group.app(grace=3), topic, skip=lambda r: r.offset in holes, concurrency=100)
        async with app.running():
            await until_async(lambda: len(seen) == 3000 - len(holes))
            await group.commits(topic, 9)


async def test_commits_reach_the_end_past_aborted_records_and_markers(kafka, group):
    topic = kafka.create_topic()
    with Producer(kafka.settings | {"transactional.id": topic}) as producer:
        producer.init_transactions(60)
        for value, end in ("kept", producer.commit_transaction), ("undone", producer.abort_transaction):
            producer.begin_transaction()
            producer.produce(topic, value)
            producer.flush(60)
            end(60)
    seen = recording(app := group.app(), topic)
    async with app.running():
        await group.commits(topic, 4)
        assert (seen, status(app)["outcomes"]["lost"]) == (["kept"], 0)


async def test_gaps_left_by_compaction_are_no_loss(kafka, group):
    topic = kafka.create_topic(config={"cleanup.policy": "compact", "max.compaction.lag.ms": 100})
    kafka.produce(topic, [("first", "x"), *[("a", "x")] * 50])
    written = [51]

    def compacted():
        kafka.produce(topic, [("b", "x")])
        written[0] += 1
        return len(kafka.read(topic)) < written[0] - 40

    until(compacted, 120, interval=1)
    recording(app := group.app(), topic)
    async with app.running():
        await group.commits(topic, written[0])
        assert status(app)["outcomes"]["lost"] == 0


async def test_records_deleted_before_they_were_read_are_counted(kafka, group, caplog):
    topic = kafka.create_topic()
    kafka.produce(topic, map(str, range(100)))
    kafka.commit(group.name, topic, {0: 10})
    [deleted] = kafka.admin.delete_records([TopicPartition(topic, 0, 70)]).values()
    deleted.result()
    seen = recording(app := group.app(), topic)
    async with app.running():
        await group.commits(topic, 100)
        assert (seen[0], status(app)["outcomes"]["lost"]) == ("70", 60)
    assert "60 records were deleted before they were read" in caplog.text


@pytest.mark.parametrize(
    "selector", [str, lambda name: name + "*", re.compile], ids=["name", "glob", "regex"]
)
async def test_a_topic_that_appears_late_and_then_grows_is_read_whole(kafka, group, selector):
    topic = kafka.unique("late")
    seen = recording(app := group.app({"topic.metadata.refresh.interval.ms": 500}), selector(topic))
    async with app.running():
        await until_async(lambda: app.status()["ready"])
        kafka.create_topic(name=group.letters_topic(topic))
        kafka.produce(group.letters_topic(topic), ["a dead letter"])
        kafka.create_topic(name=topic)
        kafka.produce(topic, ["first"])
        await until_async(lambda: seen)
        kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        until(lambda: len(kafka.admin.list_topics(topic, timeout=30).topics[topic].partitions) == 2)
        kafka.produce(topic, [{"value": "second", "partition": 1}])
        await group.commits(topic, 2)
    assert seen == ["first", "second"]


@pytest.mark.parametrize("size", [5, 300])
async def test_a_topic_recreated_under_a_paused_consumer_is_read_whole(kafka, group, size):
    topic = kafka.create_topic()
    kafka.produce(topic, ["old"] * 100)
    app, release, seen = group.app(), asyncio.Event(), set()

    @app.handler(topic, max_in_flight=20, decode="text")
    async def handle(record):
        await release.wait()
        seen.add(record.value)

    def recreate():
        kafka.admin.delete_topics([topic])[topic].result()
        until(lambda: topic not in kafka.admin.list_topics(timeout=30).topics)
        kafka.create_topic(name=topic)
        kafka.produce(topic, map(str, range(size)))

    async with app.running():
        await shows(app, paused={"records": 1})
        recreate()  # blocks the loop, so that the app does not see the topic gone
        release.set()
        await until_async(lambda: seen >= set(map(str, range(size))))
        await group.commits(topic, size)


@pytest.mark.campaign
async def test_a_commit_that_meets_an_outage_is_made_again_with_no_further_record(own_kafka, own_group):
    topic = own_kafka.create_topic()
    own_kafka.produce(topic, ["x"] * 10)
    app, release = own_group.app(), asyncio.Event()

    @app.handler(topic)
    async def handle(record):
        await release.wait()

    async with app.running():
        await shows(app, running=10)
        await asyncio.to_thread(own_kafka.stop_broker, kill=True)
        release.set()
        await until_async(lambda: not app.status()["ready"])
        assert app.status()["live"]
        await asyncio.to_thread(own_kafka.start_broker)
        await own_group.commits(topic, 10)
        await asyncio.to_thread(own_kafka.produce, topic, ["x"] * 10)
        await own_group.commits(topic, 20)
