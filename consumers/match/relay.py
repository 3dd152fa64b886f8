"""Moves events from the outbox to Kafka. A row is deleted only once the broker has its record."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import Any

from consumers.match.events import TOPIC, avro
from consumers.match.storage import database
from guardian import AsyncProducer

log = logging.getLogger(__name__)

_TAKE = """
DELETE FROM outbox
WHERE position IN (SELECT position FROM outbox ORDER BY position LIMIT 500 FOR UPDATE SKIP LOCKED)
RETURNING id, kind, match, player, at
"""
_IDLE = 0.05
_AFTER_FAILURE = 2.0


async def relay() -> None:
    # The API has already paid the budget for these events, so the relay must not pay again.
    producer = AsyncProducer(
        {"message.timeout.ms": 10_000},
        throttle="off",
    )
    encode = None
    try:
        while True:
            try:
                encode = encode or await avro.encoder_async(f"{TOPIC}-value")
                if not await _move(producer, encode):
                    await asyncio.sleep(_IDLE)
            except Exception as error:
                log.warning("events stay in the outbox: %s", error)
                await asyncio.sleep(_AFTER_FAILURE)
    finally:
        await producer.close(0)


async def _move(producer: AsyncProducer, encode: Callable[[Any], bytes]) -> int:
    """A failure or a crash undoes the DELETE. The events are then sent again, under the same ids."""
    async with database.pool.acquire() as connection, connection.transaction():
        events = await connection.fetch(_TAKE)
        deliveries = [
            await producer.produce(
                TOPIC, encode(dict(event)), event["player"], priority="critical", max_wait=math.inf
            )
            for event in events
        ]
        await asyncio.gather(*deliveries)
    return len(events)
