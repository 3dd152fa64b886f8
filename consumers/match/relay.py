"""Moves events from the outbox to Kafka. A row is deleted only once the broker has its record."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from consumers.match.events import TOPIC, avro
from consumers.match.storage import database
from guardian import AsyncProducer

log = logging.getLogger(__name__)

# The row locks let only one replica's relay send at a time.
_TAKE = """
WITH due AS MATERIALIZED (SELECT position FROM outbox ORDER BY position LIMIT 500 FOR UPDATE),
     gone AS (DELETE FROM outbox USING due WHERE outbox.position = due.position RETURNING outbox.*)
SELECT id, kind, match, player, at FROM gone ORDER BY position
"""
_IDLE_DELAY = 0.05
_RETRY_DELAY = 2.0


@contextlib.asynccontextmanager
async def relaying() -> AsyncIterator[None]:
    # The API has already charged these events to the budget, so the relay must not be throttled too.
    producer = AsyncProducer({"message.timeout.ms": 10_000}, throttle="off")
    task = asyncio.create_task(_relay(producer))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        await producer.close(0)


async def _relay(producer: AsyncProducer) -> None:
    encode = None
    while True:
        try:
            encode = encode or await avro.encoder_async(f"{TOPIC}-value")
            if not await _send_batch(producer, encode):
                await asyncio.sleep(_IDLE_DELAY)
        except Exception as error:
            log.warning("events stay in the outbox: %s", error)
            await asyncio.sleep(_RETRY_DELAY)


async def _send_batch(producer: AsyncProducer, encode: Callable[[Any], bytes]) -> int:
    """A failure or a crash undoes the DELETE. The events are then sent again, under the same ids."""
    async with database.pool.acquire() as connection, connection.transaction():
        events = await connection.fetch(_TAKE)
        deliveries = [
            # "critical" matters if GUARDIAN_THROTTLE=enforce overrides "off".
            await producer.produce(TOPIC, encode(dict(event)), event["player"], priority="critical")
            for event in events
        ]
        await asyncio.gather(*deliveries)
    return len(events)
