"""On aiokafka, its faster client, with logging, validation and decoding off."""

import asyncio
from typing import Any

import uvloop
from faststream import AckPolicy
from faststream.kafka import KafkaBroker

from benchmarks.consumer.programs.probe import mark_handled, setup


async def undecoded(message: Any) -> Any:
    return message.body


async def sleep_for_batch(values: list[bytes]) -> None:
    await asyncio.sleep(setup.sleep)
    for value in values:
        mark_handled(value[:4])


async def main() -> None:
    if setup.variant == "ack first":
        handler, ack_policy = sleep_for_batch, AckPolicy.ACK_FIRST
        options = {"batch": True, "max_records": setup.batch}
    else:
        from benchmarks.consumer.programs import work

        await work.connect()
        handler = work.handle_concurrently if setup.variant == "concurrent" else work.handle
        ack_policy = AckPolicy.NACK_ON_ERROR  # the other policies commit a record whose handler fails
        if setup.variant == "partitions":
            options = {"max_workers": setup.partitions}
        else:
            options = {"batch": True, "max_records": 5000}
    broker = KafkaBroker(setup.bootstrap, logger=None, apply_types=False, serializer=None, decoder=undecoded)
    broker.subscriber(
        setup.topic, group_id=setup.group, auto_offset_reset="earliest", ack_policy=ack_policy, **options
    )(handler)
    await broker.start()
    await asyncio.Event().wait()


uvloop.run(main())
