"""Tells each player of a join or an invitation, through a provider that takes 50 calls a second."""

from collections.abc import AsyncIterator

import aiohttp

from consumers.match.events import TOPIC, Event, avro
from consumers.match.settings import NOTIFICATIONS, settings
from consumers.match.storage import POOLS, consumer, database
from consumers.postgres import is_outage
from guardian import Record, RetryAfter

app = consumer("notifications")
session: aiohttp.ClientSession

_VERBS = {"joined": "joined", "invited": "been invited to"}
_IS_NOTIFIED = "SELECT true FROM notified WHERE event = $1"
_MARK_NOTIFIED = "INSERT INTO notified (event, delay) VALUES ($1, now() - $2) ON CONFLICT DO NOTHING"


@app.on_startup
async def connect() -> AsyncIterator[None]:
    global session
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
        yield


@app.handler(
    TOPIC,
    decode=avro,
    pools=POOLS,
    priority=NOTIFICATIONS,
    rate=settings.provider_rate,
    concurrency=10,
    wait_on=is_outage,
    max_in_flight=50,  # a second of work; the rest waits in Kafka
)
async def notify(record: Record[Event]) -> None:
    event = record.value
    text = f"You have {_VERBS[event.kind]} match {event.match}."
    if not await database.pool.fetchval(_IS_NOTIFIED, event.id):
        # After a crash between these two steps, the provider detects the duplicate by its key.
        await send(str(event.id), event.player, text)
        await database.pool.execute(_MARK_NOTIFIED, event.id, event.at)


async def send(key: str, player: str, text: str) -> None:
    """Guardian tells from the error whether the provider is down or the notification is at fault."""
    url, headers = f"{settings.provider_url}/notifications", {"Idempotency-Key": key}
    message = {"to": player, "text": text}
    async with session.post(url, json=message, headers=headers, allow_redirects=False) as response:
        await response.read()
    if response.status == 429 or 300 <= response.status < 400:
        raise RetryAfter(response.headers.get("Retry-After"), f"the provider answered {response.status}")
    response.raise_for_status()
