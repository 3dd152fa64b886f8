"""The consumer, `dlq` and `doctor` among commits that a JVM wrote, and while a coordinator is away."""

import asyncio
import contextlib
import json

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from guardian import App
from guardian.wire import commit_metadata, dead_letter
from tests.consume.conftest import Group
from tests.consume.status import shows
from tests.consume.test_problems import shows_problem
from tests.services import kafka as kafka_service
from tests.services.waiting import until_async

# As Kafka Streams writes it, long enough to crash librdkafka's reader, not ASCII, and null.
METADATA = ["AgAAAaLMBY6/", "x" * 1000, "é\0密\U0001f600", None]


def recording(app, topic):
    seen = []

    @app.handler(topic)
    async def handle(record):
        seen.append((record.partition, record.offset))

    return seen


def fill(kafka, topic, partitions, count):
    kafka.produce(topic, [{"value": b"x", "partition": n % partitions} for n in range(partitions * count)])


async def test_a_consumer_reads_on_from_the_commits_of_a_jvm(kafka, group, protocol):
    stored = [*METADATA, commit_metadata.encode(4, [range(5, 10)]) + "\0"]
    topic = kafka.create_topic(len(stored))
    fill(kafka, topic, len(stored), 10)
    for partition, metadata in enumerate(stored):
        kafka.commit(group.name, topic, {partition: 4}, metadata)
    seen = recording(app := group.app(protocol), topic)
    async with app.running():
        await group.commits(topic, 50)
    assert sorted(seen) == [(p, offset) for p in range(4) for offset in range(4, 10)] + [(4, 4)]


def test_dlq_and_doctor_read_past_the_metadata_of_a_jvm(kafka, group, guardian, write_app, tmp_path):
    topic = kafka.create_topic()
    letters = kafka.create_topic(len(METADATA), dead_letter.TOPIC_CONFIG, name=group.letters_topic(topic))
    for partition, metadata in enumerate(METADATA):
        origins = [dead_letter.Origin(topic, 0, 2 * partition + n, None, group.name, "E", 1) for n in (0, 1)]
        kafka.produce(
            letters, [{"partition": partition, "headers": dead_letter.wrap([], o)} for o in origins]
        )
        kafka.commit(f"{group.name}.dlq-replay", letters, {partition: 1}, metadata)
        kafka.commit(group.name, letters, {partition: 1}, metadata)
    write_app(f"""
        from guardian import App
        app = App("{group.name}")
        app.handler("{topic}")(lambda record: None)
    """)

    def run(*arguments):
        return guardian(*arguments, "-b", kafka.bootstrap, cwd=tmp_path, check=True).stdout

    listed = run("dlq", "list", "-g", group.name, "--json").splitlines()
    assert [json.loads(line)["offset"] for line in listed] == [1, 3, 5, 7]
    assert f"{topic}[0]@3" in run("dlq", "show", "1:1", "-g", group.name)
    assert f"ok    Read group {group.name} " in run("doctor", "consumer", "billing:app")
    assert f"ok    Read group {group.name}.dlq-replay" in run(
        "doctor", "operator", "-g", group.name, "--signal-prefix", group.name
    )
    assert "4 handled, and 0 failed" in run("dlq", "replay", "billing:app")


@pytest.fixture
def undecided(kafka, group):
    """A topic of 10 records with 4 committed, and an open transaction that would commit 8, which bars reading."""
    topic = kafka.create_topic()
    fill(kafka, topic, 1, 10)
    kafka.commit(group.name, topic, {0: 4}, METADATA[1])
    producer = Producer(kafka.settings | {"transactional.id": kafka.unique(), "log_level": 0})
    producer.init_transactions(60)
    producer.begin_transaction()
    with Consumer(kafka.settings | {"group.id": group.name}) as outsider:
        offsets = [TopicPartition(topic, 0, 8)]
        producer.send_offsets_to_transaction(offsets, outsider.consumer_group_metadata(), 60)
    return topic, producer


async def test_a_partition_waits_and_says_so_while_its_commit_cannot_be_read(group, undecided):
    topic, transaction = undecided
    seen = recording(app := group.app(), topic)
    async with app.running():
        await shows_problem(app, f"cannot find where {topic}[0] starts")
        transaction.abort_transaction(60)
        await group.commits(topic, 10)
        await until_async(lambda: app.status()["ready"])
    assert sorted(seen) == [(0, offset) for offset in range(4, 10)]


async def test_a_stop_does_not_wait_for_commits_that_cannot_be_read(group, undecided, caplog):
    caplog.set_level("DEBUG", "guardian.admin")
    topic, transaction = undecided
    seen = recording(app := group.app(), topic)
    async with app.running():
        await until_async(lambda: caplog.text.count("offset_fetch") > 2)
    transaction.abort_transaction(60)
    assert "grace time" not in caplog.text
    assert (seen, await group.committed(topic)) == ([], {0: 4})


async def test_commits_are_read_on_librdkafkas_mock_cluster():
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=30).brokers.values()
    host.produce("orders", b"x", partition=0)
    host.flush(30)
    seen = recording(app := App("g", kafka={"bootstrap.servers": f"{broker.host}:{broker.port}"}), "orders")
    async with app.running():
        await until_async(lambda: seen)


@contextlib.contextmanager
def new_cluster(brokers):
    """One that no group has used, so that it has no offsets topic."""
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                kafka_service.OwnCluster, "committed", lambda *_: None
            )  # or the start would make it
            cluster = stack.enter_context(kafka_service.start(brokers))
        assert "__consumer_offsets" not in cluster.admin.list_topics(timeout=30).topics
        yield cluster


def test_doctor_waits_for_a_new_clusters_offsets_topic(guardian):
    with new_cluster(1) as cluster:
        topic = cluster.create_topic()
        result = guardian(
            "doctor", "consumer", "-g", "billing", "-t", topic, "-b", cluster.bootstrap, check=True
        )
    assert "ok    Read group billing" in result.stdout


@pytest.mark.timeout(480)
@pytest.mark.campaign
async def test_the_consumer_and_doctor_outlast_a_new_cluster_and_a_coordinator_that_moves(guardian):
    with new_cluster(3) as cluster:
        group, topic = Group(cluster), cluster.create_topic(2)
        cluster.create_topic(1, dead_letter.TOPIC_CONFIG, name=group.letters_topic(topic))
        fill(cluster, topic, 2, 100)

        def examine():
            result = guardian("doctor", "consumer", "-g", group.name, "-t", topic, "-b", cluster.bootstrap)
            assert (result.returncode, result.stderr) == (0, ""), result.stdout

        seen = recording(first := group.app(), topic)
        async with first.running():
            await asyncio.to_thread(examine)
            await group.commits(topic, 200)

            old = cluster.coordinator(group.name)
            stopping = asyncio.create_task(asyncio.to_thread(cluster.stop_broker, old))
            later = recording(second := group.app(), topic)
            async with second.running():
                while not stopping.done():
                    await asyncio.to_thread(examine)
                await stopping
                await shows(second, partitions=1)
                await asyncio.to_thread(examine)
                await asyncio.to_thread(fill, cluster, topic, 2, 100)
                await group.commits(topic, 400)
            assert cluster.coordinator(group.name) != old
    assert set(seen + later) == {(partition, offset) for partition in (0, 1) for offset in range(200)}
    assert sum(offset < 100 for _, offset in seen + later) == 200  # what was committed did not repeat


def test_debug_shows_the_admin_clients_requests_too(kafka, guardian):
    result = guardian("doctor", "watcher", "-g", "billing", "-b", kafka.bootstrap, "-X", "debug=broker")
    assert "answered describe_groups" in result.stderr
