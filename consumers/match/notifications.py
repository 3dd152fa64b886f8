"""Tells each player of a join or an invitation, through a provider that takes 50 calls a second."""

import aiohttp

from consumers.match.events import TOPIC, avro
from consumers.match.settings import NOTIFICATIONS, settings
from consumers.match.storage import GIVE_WAY, consumer, database
from guardian import NeverRetry, Record, RetryAfter

app = consumer("notifications")
session: aiohttp.ClientSession

_NEWS = {"joined": "joined", "invited": "been invited to"}


@app.on_startup
async def connect() -> None:
    global session
    session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10))


@app.on_shutdown
async def disconnect() -> None:
    await session.close()


@app.handler(
    TOPIC,
    decode=avro,
    pools=GIVE_WAY,
    priority=NOTIFICATIONS,
    rate=settings.provider_rate,
    concurrency=10,
    max_in_flight=100,  # two seconds of work; the rest waits in Kafka
)
async def notify(record: Record) -> None:
    event = record.value
    if not await database.pool.fetchval("SELECT true FROM notified WHERE event = $1", event["id"]):
        # After a crash between these two steps, the provider knows the repeat by its key.
        await send(
            str(event["id"]), event["player"], f"You have {_NEWS[event['kind']]} match {event['match']}."
        )
        await database.pool.execute(
            "INSERT INTO notified (event, delay) VALUES ($1, now() - $2) ON CONFLICT DO NOTHING",
            event["id"],
            event["at"],
        )


async def send(key: str, player: str, text: str) -> None:
    """However long the provider is away, no notification is given up."""
    message, headers = {"to": player, "text": text}, {"Idempotency-Key": key}
    try:
        async with session.post(
            f"{settings.provider_url}/notifications", json=message, headers=headers
        ) as answer:
            await answer.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RetryAfter(1, f"the provider does not answer ({type(error).__name__})") from None
    if answer.status == 422:
        raise NeverRetry("the provider calls the notification invalid")
    if not answer.ok:
        raise RetryAfter(answer.headers.get("Retry-After", 1), f"the provider answered {answer.status}")
