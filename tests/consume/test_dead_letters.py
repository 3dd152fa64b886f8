"""Any record has a dead letter, and `guardian dlq` reads whatever a dead-letter topic holds."""

import asyncio
import base64
import io
import json
import random
import sys
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from confluent_kafka.admin import ConfigResource
from kio.records.schema import NewRecordBatch, Record, RecordHeader
from kio.records.writers import write_batch
from kio.schema.produce.v9.request import PartitionProduceData, ProduceRequest, TopicProduceData

from guardian import App, NeverRetry
from guardian.cli.main import cli
from guardian.wire import dead_letter
from tests.services.cluster import exchange
from tests.services.waiting import until_async

MIB = 2**20
REPLAYER = """
from guardian import App, NeverRetry
app = App({group!r})

@app.handler({topic!r}, concurrency=1)
async def handle(record):
    if record.key == b"hopeless":
        raise NeverRetry("still bad")
    print("handled", record.offset, record.replayed, len(record.value), len(record.headers))
"""


def dlq(settings, *arguments):
    options = (f"-X{name}={value}" for name, value in settings.items())
    return CliRunner().invoke(cli, ["dlq", *arguments, *options], catch_exceptions=False)


def listed(settings, group, *arguments):
    result = dlq(settings, "list", "-g", group, "--json", *arguments)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


async def refuse_all(cluster, settings, group, topic, count):
    app = App(group, kafka=settings)

    @app.handler(topic)
    async def handle(record):
        raise NeverRetry(f"replayed={record.replayed}")

    async with app.running():
        await until_async(
            lambda: asyncio.to_thread(lambda: cluster.committed(group, topic) == {0: count}), 40, interval=0.2
        )


def produce_header_name(cluster, topic, name):
    """confluent-kafka writes only names that are UTF-8."""
    headers, batch = (RecordHeader(key=name, value=None),), io.BytesIO()
    record = Record(
        attributes=0, timestamp=datetime.now(UTC), offset=0, key=None, value=b"x", headers=headers
    )
    no_producer = {"producer_id": -1, "producer_epoch": -1, "base_sequence": -1}
    write_batch(batch, NewRecordBatch(**no_producer, records=(record,), attributes=0))
    data = TopicProduceData(
        name=topic, partition_data=(PartitionProduceData(index=0, records=batch.getvalue()),)
    )
    host, port = cluster.bootstrap.split(":")
    exchange(host, int(port), ProduceRequest(acks=-1, timeout=timedelta(seconds=15), topic_data=(data,)))


@pytest.fixture
def replay(guardian, write_app, tmp_path):
    def replay(settings, group, topic):
        write_app(REPLAYER.format(group=group, topic=topic))
        options = (f"-X{name}={value}" for name, value in settings.items())
        return guardian("dlq", "replay", "billing:app", *options, cwd=tmp_path)

    return replay


async def test_records_larger_than_their_dead_letter_topic_allows_need_no_more_rights(secured_kafka, replay):
    cluster, group = secured_kafka, secured_kafka.unique("group")
    topic = cluster.create_topic(config={"max.message.bytes": 20 * MIB})
    letters = cluster.create_topic(2, {"max.message.bytes": 8 * MIB}, name=f"{topic}.{group}.dlq")
    large = random.Random(1).randbytes(10 * MIB)
    records = [
        {"key": b"", "value": large, "headers": [("naïve", None), ("trace", b"\xff")]},
        {"key": b"hopeless", "value": None, "headers": [("large", large)]},
    ]
    cluster.produce(topic, records, {"message.max.bytes": 20 * MIB})
    consumer = cluster.user([("Read", "group", group), ("Read", "topic", topic), ("Write", "topic", letters)])
    await refuse_all(cluster, consumer, group, topic, 2)

    rights = [
        ("Read", "group", f"{group}.dlq-replay"),
        ("Read", "topic", letters),
        ("Write", "topic", letters),
    ]
    operator, encoded = cluster.user(rights), base64.b64encode(large).decode()
    first, second = sorted(listed(operator, group), key=lambda letter: letter["offset"])
    assert (first["key"], first["headers"]) == ("", [["naïve", None], ["trace", "/w=="]])
    assert (first["value"] == encoded, first["error"]) == (True, "NeverRetry: replayed=False")
    assert (second["value"], second["headers"] == [["large", encoded]]) == (None, True)
    shown = json.loads(dlq(operator, "show", first["id"], "-g", group, "--json").stdout)
    assert (shown == first) is True  # so that a failure does not print it

    result = replay(operator, group, topic)
    assert f"handled 0 True {10 * MIB} 2\n1 handled, and 1 failed again" in result.stdout, result.stderr
    (left,) = listed(operator, group)
    assert (left["offset"], left["headers"] == second["headers"]) == (1, True)


async def test_a_new_dead_letter_topic_is_as_roomy_as_its_source(kafka, group):
    topic = kafka.create_topic(config={"max.message.bytes": 20 * MIB})
    large = random.Random(1).randbytes(10 * MIB)
    kafka.produce(topic, [large], {"message.max.bytes": 20 * MIB})
    await refuse_all(kafka, kafka.settings, group.name, topic, 1)
    assert [letter.value() == large for letter in group.letters(topic)] == [True]
    (config,) = kafka.admin.describe_configs([ConfigResource("topic", group.letters_topic(topic))]).values()
    assert config.result()["max.message.bytes"].value == str(20 * MIB)


async def test_awkward_names_get_dead_letters_that_are_found_without_their_source(kafka):
    short, longest = kafka.create_topic(), kafka.create_topic(name=kafka.unique().ljust(249, "x"))
    name = kafka.unique("group")
    kafka.create_topic(name=f"{short}.{name}_a.dlq")
    pairs = [(f"{name}.a", short), (f"{name} 請求/é", short), (name.ljust(300, "g"), short), (name, longest)]
    for topic in short, longest:
        kafka.produce(topic, [b"bad"])
    await asyncio.gather(*(refuse_all(kafka, kafka.settings, group, topic, 1) for group, topic in pairs))
    for deleted in kafka.admin.delete_topics([short, longest]).values():
        deleted.result()
    await until_async(lambda: not {short, longest} & kafka.admin.list_topics(timeout=30).topics.keys())
    for group, topic in pairs:
        assert [letter["topic"] for letter in listed(kafka.settings, group)] == [topic]
    assert "value     bad" in dlq(kafka.settings, "show", "0", "-g", name, "-t", longest).stdout


def test_damaged_letters_are_named_and_kept_and_hide_no_other(kafka, group, replay):
    topic = kafka.create_topic()
    letters = kafka.create_topic(name=group.letters_topic(topic))

    def header(**changes):
        body = {"v": 1, "topic": topic, "partition": 0, "offset": 7, "timestamp": None}
        body |= {"group": group.name, "error": "E", "attempts": 1}
        return dead_letter.HEADER, json.dumps(body | changes).encode()

    deep = b"[" * 50 * sys.getrecursionlimit()
    damaged = [
        (dead_letter.HEADER, deep),
        (dead_letter.HEADER, None),
        header(offset=2**63),
        header(partition=2**31),
        header(timestamp=10**400),
        header(topic="\ud800\x1b[2J"),
        header(v=3),
        header(v=2, parts=[0], sha256="0"),
        header(v=2, parts=[2**62], sha256="0"),
    ]
    records = [
        [header(offset=1), ("traceparent", b"added by a mirror")],
        *([each] for each in damaged),
        [(dead_letter.REPLAY_HEADER, deep)],
        dead_letter.replay_marker(group.name, 10**30),
        [header(offset=2)],
    ]
    kafka.produce(letters, [{"value": b"\x1b[2Jkept", "headers": headers} for headers in records])
    produce_header_name(kafka, letters, b"\xff")
    damaged_ids = [str(number) for number in (*range(1, len(damaged) + 1), len(records))]

    found = listed(kafka.settings, group.name)
    assert [letter["id"] for letter in found if "unreadable" in letter] == damaged_ids
    assert [letter["offset"] for letter in found if "unreadable" not in letter] == [1, 2]
    listing = dlq(kafka.settings, "list", "-g", group.name).stdout
    assert f"unreadable, in {letters}: its guardian.dead-letter header has no valid offset" in listing
    shown = dlq(kafka.settings, "show", "3", "-g", group.name).stdout
    assert "no valid offset" in shown
    assert "value     \\x1b[2Jkept" in shown

    result = replay(kafka.settings, group.name, topic)
    assert "handled 1 True 8 1\nhandled 2 True 8 0\n2 handled, and 0 failed" in result.stdout, result.stderr
    assert (result.returncode, result.stderr.count(" is left: unreadable")) == (1, len(damaged_ids))
    assert [letter["id"] for letter in listed(kafka.settings, group.name)] == damaged_ids


async def test_a_record_whose_header_name_is_not_utf8_has_a_dead_letter(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, [{"value": b"x", "headers": [("name", b"value")]}] * 200)
    produce_header_name(kafka, topic, b"\xff")
    app = group.app()
    app.handler(topic)(lambda record: record.headers)
    async with app.running():
        await group.commits(topic, 201)
    assert [letter["offset"] for letter in listed(kafka.settings, group.name)] == [200]
