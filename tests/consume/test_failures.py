import asyncio
import time

import psycopg
import pytest
from confluent_kafka.admin import ConfigResource
from psycopg.conninfo import make_conninfo
from psycopg_pool import AsyncConnectionPool

from guardian import NeverRetry, RetryAfter
from guardian.wire import dead_letter
from tests.consume.status import shows, status
from tests.services.waiting import until_async


async def test_a_bad_record_among_good_ones_becomes_a_dead_letter_with_all_that_it_had(kafka, group):
    topic = kafka.create_topic(config={"retention.ms": -1})
    written = int(time.time() - 8 * 86400) * 1000
    headers = [("trace", b"\x00\xff"), ("trace", None)]
    bad = {"key": b"\xfe", "value": b"bad", "headers": headers, "timestamp": written}
    kafka.produce(topic, [b"good", bad, *[b"good"] * 300])
    app = group.app()

    @app.handler(topic, attempts=3, concurrency=1, backoff="50ms")
    async def handle(record):
        await asyncio.sleep(0.01)
        if record.value == b"bad":
            raise ValueError("no such account")

    async with app.running():
        await group.commits(topic, 302)
    [letter] = group.letters(topic)
    tries = dead_letter.unwrap(letter.headers())[1].attempts
    assert tries >= 3  # A try spends no attempt if, on a busy machine, nothing succeeded before it.
    origin = dead_letter.Origin(topic, 0, 1, written, group.name, "ValueError: no such account", tries)
    assert (letter.key(), letter.value()) == (b"\xfe", b"bad")
    assert dead_letter.unwrap(letter.headers()) == (headers, origin)
    assert letter.timestamp()[1] > written + 7 * 86400_000
    [config] = kafka.admin.describe_configs([ConfigResource("topic", f"{topic}.{group.name}.dlq")]).values()
    assert config.result()["retention.ms"].value == "-1"


async def test_an_outage_pauses_and_probes_and_makes_no_dead_letter(kafka, group):
    topic = kafka.create_topic(2)
    kafka.produce(topic, [(f"{n}", b"x") for n in range(2000)])
    app, down, failures = group.app(), True, []

    @app.handler(topic, attempts=1, max_in_flight=500)
    async def handle(record):
        await asyncio.sleep(0.001)
        if down:
            failures.append(record)
            raise ConnectionError("the database is down")

    async with app.running():
        await shows(app, breaker_open=True, paused={"breaker": 2})
        before = len(failures)
        await until_async(lambda: len(failures) >= before + 3)
        assert len(failures) < 60
        assert sum((await group.committed(topic)).values()) == 0
        down = False
        await group.commits(topic, 2000)
        await shows(app, breaker_open=False, paused={})
    assert group.letters(topic) == []


async def test_runs_of_undecodable_and_refused_records_go_to_dead_letters_without_probing(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"{"] * 1000 + [b"0"] * 1000 + [b"1"])
    app = group.app()

    @app.handler(topic, decode="json", backoff="1h", max_backoff="1h")
    async def handle(record):
        if not record.value:
            raise NeverRetry

    async with app.running():
        await group.commits(topic, 2001)
    assert [letter.value() for letter in group.letters(topic)] == [b"{"] * 1000 + [b"0"] * 1000


@pytest.mark.parametrize("behind", [0, 50], ids=["alone", "first in an ordered partition"])
async def test_a_bad_record_that_looks_like_an_outage_is_given_up_in_the_end(kafka, group, behind):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"0"] + [b"1"] * behind)
    app = group.app()
    app.handler(topic, order="partition", decode=int, attempts=2, give_up_after="1s")(lambda r: 1 / r.value)
    async with app.running():
        await group.commits(topic, 1 + behind)
    assert len(group.letters(topic)) == 1


async def test_a_run_of_failing_records_does_not_hide_the_good_ones_behind_it(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"0"] * 100 + [b"1"] * 100)
    app = group.app()
    app.handler(topic, decode=int)(lambda record: 1 / record.value)
    async with app.running():
        await until_async(lambda: app.status()["handlers"] and status(app)["outcomes"]["handled"] == 100)
        assert await group.committed(topic) in ({}, {0: 0})


async def test_a_letter_that_the_broker_refuses_is_not_committed_past(kafka, group, caplog):
    topic = kafka.create_topic()
    letters = kafka.create_topic(config={"max.message.bytes": 100}, name=group.letters_topic(topic))
    kafka.produce(topic, [b"1", bytes(range(256)), b"1"])
    app = group.app()
    app.handler(topic, decode="json")(lambda record: None)
    async with app.running():
        await until_async(lambda: "raise that topic's max.message.bytes" in caplog.text)
        await group.commits(topic, 1)
        await asyncio.to_thread(lambda: kafka.admin.delete_topics([letters])[letters].result())
        await group.commits(topic, 3)
    assert len(group.letters(topic)) == 1


async def test_a_backlog_that_expires_during_an_outage_is_shed_without_probing(kafka, group):
    topic = kafka.create_topic()
    app = group.app()
    app.handler(topic, expire_after="5s", decode=int)(lambda record: 1 / record.value)
    async with app.running():
        await shows(app, partitions=1)
        await asyncio.to_thread(kafka.produce, topic, [b"0"] * 1000)
        await shows(app, failing=1000)
        await group.commits(topic, 1000)
        await shows(app, failing=0, holding=None)


async def test_records_that_keep_being_deferred_do_not_shut_out_new_ones(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"limited"] * 10)
    app = group.app()

    @app.handler(topic)
    async def handle(record):
        if record.value == b"limited":
            raise RetryAfter(0.1)

    async with app.running():
        await shows(app, breaker_open=True)
        await asyncio.to_thread(kafka.produce, topic, [b"fine"] * 10)
        await until_async(lambda: status(app)["outcomes"]["handled"] == 10)


async def test_a_database_that_is_down_makes_no_dead_letter_though_some_records_do_not_need_it(
    kafka, group, postgres
):
    topic, name = kafka.create_topic(), group.name.replace("-", "_")
    app, pool = (
        group.app(),
        AsyncConnectionPool(make_conninfo(postgres, dbname=name), timeout=0.2, open=False),
    )
    app.on_shutdown(pool.close)

    @app.handler(topic, pools=[pool], attempts=2, max_backoff="200ms")
    async def handle(record):
        if record.value == b"store":
            async with pool.connection() as connection:
                await connection.execute("select 1")

    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"create database {name}")
        await pool.open(wait=True, timeout=60)
        admin.execute(f"alter database {name} allow_connections false")
        admin.execute("select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [name])
        kafka.produce(topic, [b"store", b"ignore"] * 100)
        async with app.running():
            await until_async(lambda: app.status()["handlers"] and status(app)["paused"])
            admin.execute(f"alter database {name} allow_connections true")
            await group.commits(topic, 200)
    assert group.letters(topic) == []
