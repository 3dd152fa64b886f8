"""Where a handler's outputs land, compared with aiokafka, whose partitioner is the Java client's."""

import asyncio
import zlib

import pytest
from aiokafka import AIOKafkaProducer

PARTITIONS = 7
KEYS = [b"", b"\xff\x80\x00", *(f"player-{'é' * (n % 4)}{n}".encode() for n in range(100))]
CRC32 = {"partitioner": "consistent"}


async def partitions_by_key(kafka, group, /, **options):
    source, sink = kafka.create_topic(), kafka.create_topic(PARTITIONS)
    kafka.produce(source, ["x"])
    app, sent = group.app(**options), asyncio.Event()
    app.handler(source)(lambda record: [app.produce(sink, "x", key) for key in KEYS])

    @app.middleware
    async def note(record, call_next):
        await call_next(record)
        sent.set()

    async with app.running():
        await asyncio.wait_for(sent.wait(), 120)
    return sink, {message.key(): message.partition() for message in kafka.read(sink)}


async def test_a_key_lands_where_other_clients_put_it(kafka, group):
    sink, ours = await partitions_by_key(kafka, group)
    async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        deliveries = {key: await producer.send(sink, b"x", key) for key in KEYS}
        assert ours == {key: (await delivery).partition for key, delivery in deliveries.items()}


@pytest.mark.parametrize("option", ["producer", "kafka"])
async def test_the_users_partitioner_wins(kafka, group, option):
    _, ours = await partitions_by_key(kafka, group, **{option: CRC32})
    assert ours == {key: zlib.crc32(key) % PARTITIONS for key in KEYS}
