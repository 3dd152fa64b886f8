import asyncio
import random

import pytest
from confluent_kafka import KafkaError, KafkaException

from guardian.consume.group.writer import KafkaWriter
from guardian.consume.processing.outputs import Output, OutputError
from guardian.wire import dead_letter
from tests.consume.status import shows, status
from tests.produce.budgets import publishing


async def test_an_output_waits_for_its_topic_and_neither_the_handler_nor_its_siblings_repeat(kafka, group):
    source, copies, target = kafka.create_topic(), kafka.create_topic(), kafka.unique("missing")
    kafka.produce(source, [(str(n % 4), str(n)) for n in range(20)] + [("other", "20")])
    app, calls = group.app(), []

    @app.middleware
    async def transaction(record, call_next):
        calls.append(int(record.value))
        await call_next(record)

    @app.handler(source, concurrency=2)
    def forward(record):
        app.produce(copies, record.value, record.key)
        if record.key != b"other":
            app.produce(target, record.value, record.key)

    async with app.running():
        await shows(app, failing=4, running=0, in_flight=20)
        assert await group.committed(source) in ({}, {0: 0})
        await asyncio.to_thread(kafka.create_topic, name=target)
        await group.commits(source, 21)
        await shows(app, failing=0, in_flight_bytes=0)
    assert sorted(calls) == sorted(int(message.value()) for message in kafka.read(copies)) == list(range(21))
    assert [int(message.value()) for message in kafka.read(target) if message.key() == b"1"] == [
        1,
        5,
        9,
        13,
        17,
    ]


async def test_a_producer_that_times_out_is_replaced_and_its_other_outputs_may_finish():
    deliveries, closed = asyncio.Queue(), []

    class Producer:
        def __init__(self, settings):
            pass

        async def produce(self, **output):
            deliveries.put_nowait((self, delivery := asyncio.Future()))
            return delivery

        async def close(self, timeout):
            closed.append(self)

    async def send():
        task = asyncio.create_task(writer.send([Output("out", b"x", None, [], -1, "normal")]))
        return task, *await deliveries.get()

    writer = KafkaWriter(None, {"bootstrap.servers": "unused"}, {}, "group", Producer)
    (failing, old, lost), (slow, _, late) = await send(), await send()
    lost.set_exception(KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT)))
    with pytest.raises(OutputError):
        await failing
    again, new, delivery = await send()
    assert new is not old and not closed
    late.set_result(None)
    delivery.set_result(None)
    await asyncio.gather(slow, again)
    assert closed == [old]
    await writer.close()
    assert closed == [old, new]


async def test_a_stop_does_not_wait_for_an_output_that_has_failed(kafka, group, caplog):
    source = kafka.create_topic()
    kafka.produce(source, ["x"])
    app = group.app()
    app.handler(source)(lambda record: app.produce(f"{source}-missing"))
    async with app.running():
        await shows(app, failing=1)
    assert "did not finish" not in caplog.text
    assert await group.committed(source) in ({}, {0: 0})


@pytest.mark.parametrize(
    ("size", "copies"), [(2_000_000, 0), (5000, 1)], ids=["producer's limit", "topic's limit"]
)
async def test_an_output_that_is_too_large_makes_a_dead_letter_and_one_copy_at_most(
    kafka, group, size, copies
):
    source, good = kafka.create_topic(), kafka.create_topic()
    small = kafka.create_topic(config={"max.message.bytes": 1000})
    kafka.produce(source, ["x"])
    app, calls = group.app(), []

    @app.handler(source)
    def forward(record):
        calls.append(record)
        app.produce(good, "good")
        app.produce(small, random.randbytes(size))

    async with app.running():
        await group.commits(source, 1)
    [letter] = group.letters(source)
    assert dead_letter.unwrap(letter.headers())[1].error.startswith(f"OutputError: cannot write to {small}")
    assert (len(calls), len(kafka.read(good))) == (1, copies)


@pytest.mark.parametrize("size", [2_000_000, 5000], ids=["producer's limit", "topic's limit"])
async def test_a_batch_with_an_output_that_is_too_large_repeats_no_other(kafka, group, size):
    source, target = kafka.create_topic(), kafka.create_topic()
    small = kafka.create_topic(config={"max.message.bytes": 1000})
    kafka.produce(source, [str(n) for n in range(40)])
    app = group.app()

    @app.handler(source, batch=40, linger="1s")
    def forward(records):
        for record in records:
            app.produce(*(small, bytes(size)) if record.value == b"25" else (target, record.value))

    async with app.running():
        await group.commits(source, 40)
    assert sorted(int(message.value()) for message in kafka.read(target)) == [n for n in range(40) if n != 25]


async def test_a_throttled_output_holds_the_input_back_and_spends_no_attempt(kafka, group, monkeypatch):
    source, target = kafka.create_topic(), kafka.create_topic()
    app = group.app()

    @app.handler(source, attempts=1, timeout="500ms", max_in_flight=50)
    async def forward(record):
        app.produce(target, record.value)

    with publishing(kafka) as budgets:
        monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", budgets.prefix)
        budgets.set(target, normal=0)
        async with app.running():
            written = 0
            while not (app.status()["handlers"] and status(app)["paused"]):  # a producer starts open
                await asyncio.to_thread(kafka.produce, source, ["x"] * 60)
                written += 60
                await asyncio.sleep(0.5)
            await shows(app, paused={"records": 1})
            budgets.set(target)
            await group.commits(source, written)
            assert status(app)["outcomes"]["failed"] == 0
    assert len(kafka.read(target)) == written
