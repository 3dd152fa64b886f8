import asyncio
import logging
import random
import time
from collections import defaultdict

import psycopg_pool
import pytest

from guardian.consume.group.client import Client
from guardian.consume.group.settings import consumer_settings
from tests.consume.status import shows, status
from tests.services.waiting import until, until_async


@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_in_flight": 40}, "records"), ({"max_in_flight_bytes": 40_000}, "bytes")]
)
async def test_partitions_pause_at_the_limit_and_every_record_comes_once(kafka, group, limit, reason, caplog):
    topic = kafka.create_topic(2)
    kafka.produce(topic, [{"value": b"x" * 1000, "partition": n % 2} for n in range(400)])
    app, permits, seen = group.app(), asyncio.Semaphore(0), defaultdict(list)

    @app.handler(topic, concurrency=1, order="none", **limit)
    async def handle(record):
        await permits.acquire()
        seen[record.partition].append(record.offset)

    async with app.running():
        for times in 1, 2:
            await shows(app, paused={reason: 2}, in_flight=40, pauses=2 * times)
            for _ in range(20):
                permits.release()
        for _ in range(400):
            permits.release()
        await group.commits(topic, 400)
        await shows(app, paused={}, in_flight=0, in_flight_bytes=0)
    assert seen == {0: list(range(200)), 1: list(range(200))}
    assert caplog.text.count("pausing partitions") == 1


async def test_a_full_pool_pauses_partitions_without_a_rebalance(kafka, group, postgres, caplog):
    caplog.set_level(logging.INFO)
    topic = kafka.create_topic(2)
    app = group.app({"max.poll.interval.ms": 6000})
    pool = psycopg_pool.AsyncConnectionPool(postgres, min_size=2, open=False, name="db")
    app.on_startup(lambda: pool.open(wait=True))
    app.on_shutdown(pool.close)

    @app.handler(topic, pools=[pool])
    async def handle(record):
        async with pool.connection() as connection:
            await connection.execute("select 1")

    async with app.running():
        await shows(app, partitions=2)
        async with pool.connection():
            await asyncio.to_thread(kafka.produce, topic, [b"x"] * 100)
            await shows(app, paused={"pool": 2}, limiting_pool="db", running=0)
            await until_async(lambda: status(app)["oldest"]["seconds"] > 8)
            assert app.status()["live"]
        await group.commits(topic, 100)
        assert status(app)["outcomes"]["handled"] == 100
    assert caplog.text.count("assigned") == 1


async def test_a_pool_refills_to_its_mark_however_calls_ends_and_starts_interleave(kafka, group, postgres):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"x"] * 100)
    # The clock stands still, so a call that is counted twice stays so.
    app, permits, holders = group.app(clock=lambda: 0.0), asyncio.Semaphore(0), []
    pool = psycopg_pool.AsyncConnectionPool(postgres, min_size=4, open=False)
    app.on_startup(lambda: pool.open(wait=True))
    app.on_shutdown(pool.close)

    @app.handler(topic, order="none", pools=[pool])
    async def handle(record):
        async with pool.connection():
            holders.append(record.offset)
            await permits.acquire()

    async with app.running():
        await until_async(lambda: len(holders) == 3)
        for iterations_apart in range(5):
            permits.release()
            for _ in range(iterations_apart):
                await asyncio.sleep(0)
            permits.release()
            await until_async(lambda expected=5 + 2 * iterations_apart: len(holders) == expected)
            assert pool.get_stats()["pool_available"] == 1
        for _ in range(100):
            permits.release()
        await group.commits(topic, 100)


async def test_a_stuck_key_pauses_its_partition_alone(kafka, group):
    topic = kafka.create_topic(2)
    kafka.produce(topic, [{"key": "stuck", "partition": 0}] * 2000)
    app, release = group.app(), asyncio.Event()

    @app.handler(topic, max_in_flight=200)
    async def handle(record):
        if record.key == b"stuck":
            await release.wait()

    async with app.running():
        await shows(app, paused={"blocked": 1})
        await asyncio.to_thread(kafka.produce, topic, [{"key": f"{n}", "partition": 1} for n in range(2000)])
        await group.commits(topic, 2000)
        assert await group.committed(topic) == {0: 0, 1: 2000}
        assert (status(app)["oldest"]["partition"], status(app)["oldest"]["offset"]) == (0, 0)
        release.set()
        await group.commits(topic, 4000)


async def test_a_full_handler_does_not_hold_up_another(kafka, group):
    slow, quick = kafka.create_topic(), kafka.create_topic()
    kafka.produce(slow, [b"x"] * 500)
    app = group.app(grace=2)
    app.handler(quick, name="quick")(lambda record: None)

    @app.handler(slow, max_in_flight=20)
    async def never(record):
        await asyncio.Event().wait()

    async with app.running():
        await shows(app, 1, paused={"records": 1}, in_flight=20)
        await asyncio.to_thread(kafka.produce, quick, [b"x"] * 500)
        await group.commits(quick, 500)


async def test_calls_keep_to_the_rate(kafka, group):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"x"] * 60)
    app, times = group.app(), []

    @app.handler(topic, rate=50)
    async def handle(record):
        times.append(time.monotonic())

    began = time.monotonic()
    async with app.running():
        await group.commits(topic, 60)
    assert all(at - began >= n / 50 - 0.01 for n, at in enumerate(times))


def test_a_thousand_pauses_and_resumes_skip_and_repeat_nothing(kafka, group):
    topic = kafka.create_topic(4)
    kafka.produce(topic, [{"value": b"x", "partition": n % 4} for n in range(20_000)])
    settings = consumer_settings(kafka.settings | {"fetch.wait.max.ms": 5}, group.name, 1000)
    assigned, seen, noise = [], defaultdict(list), random.Random(0)
    client = Client(settings, assigned.extend, lambda *_: {})
    client.subscribe([topic])

    def read(count, paused):
        for message in client.read(count, {(topic, number) for number in paused}):
            if not message.error():
                assert message.partition() not in paused
                seen[message.partition()].append(message.offset())
        return sum(map(len, seen.values()))

    until(lambda: read(1, []), interval=0)
    for _ in range(1000):
        read(noise.randint(1, 10), noise.sample(range(3), noise.randint(0, 3)))
    until(lambda: read(1000, []) >= 20_000, interval=0)
    client.close()
    assert seen == {number: list(range(5000)) for number in range(4)}


async def test_no_partition_starves_behind_the_others_backlog(kafka, group):
    """Batches larger than a partition's fetch come for one partition at a time, and librdkafka favours the same."""
    topic, count = kafka.create_topic(4), 24_000
    kafka.produce(
        topic, [{"value": b"x" * 1000, "partition": n % 4} for n in range(4 * count)], {"linger.ms": 5000}
    )
    app, started, ended = group.app(), set(), asyncio.Event()

    @app.handler(topic, concurrency=50, max_in_flight=2000)
    async def handle(record):
        started.add(record.partition)
        if record.offset == count - 1 or len(started) == 4:
            ended.set()
        await asyncio.sleep(0.01)

    async with app.running():
        await ended.wait()
        assert len(started) == 4
