"""On aiokafka, its faster client, with logging, validation and decoding off."""

import asyncio
from typing import Any

import uvloop
from faststream.kafka import KafkaBroker

from benchmarks.consumer.contestants.probe import note, setup


async def undecoded(message: Any) -> Any:
    return message.body


async def single(value: bytes) -> None:
    if setup.work or setup.awaits:
        await asyncio.sleep(setup.work)
    note(value[:4])


async def batch(values: list[bytes]) -> None:
    if setup.awaits:
        await asyncio.sleep(0)
    for value in values:
        note(value[:4])


async def main() -> None:
    broker = KafkaBroker(setup.bootstrap, logger=None, apply_types=False, serializer=None, decoder=undecoded)
    batched = setup.variant == "batch"
    options = {"batch": True, "max_records": 1000} if batched else {"max_workers": setup.concurrency}
    subscribe = broker.subscriber(setup.topic, group_id=setup.group, auto_offset_reset="earliest", **options)
    subscribe(batch if batched else single)
    await broker.start()
    await asyncio.Event().wait()


uvloop.run(main())
