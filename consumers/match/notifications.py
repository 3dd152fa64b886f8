"""Tells each player of a join or an invitation, through a provider that takes 50 calls a second."""

import aiohttp

from consumers.match.events import TOPIC, avro
from consumers.match.settings import NOTIFICATIONS, settings
from consumers.match.storage import GIVE_WAY, consumer, database
from consumers.postgres import outlasting_outages
from guardian import NeverRetry, Record, RetryAfter

app = consumer("notifications")
session: aiohttp.ClientSession

_NEWS = {"joined": "joined", "invited": "been invited to"}
_INVALID = (400, 410, 413, 422)
_SEEN = "SELECT true FROM notified WHERE event = $1"
_NOTE = "INSERT INTO notified (event, delay) VALUES ($1, now() - $2) ON CONFLICT DO NOTHING"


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
    max_in_flight=50,  # a second of work; the rest waits in Kafka
)
async def notify(record: Record) -> None:
    event = record.value
    text = f"You have {_NEWS[event['kind']]} match {event['match']}."
    with outlasting_outages():
        if not await database.pool.fetchval(_SEEN, event["id"]):
            # After a crash between these two steps, the provider knows the repeat by its key.
            await send(str(event["id"]), event["player"], text)
            await database.pool.execute(_NOTE, event["id"], event["at"])


async def send(key: str, player: str, text: str) -> None:
    """However long the provider is away, no notification is given up."""
    url, headers = f"{settings.provider_url}/notifications", {"Idempotency-Key": key}
    message = {"to": player, "text": text}
    try:
        async with session.post(url, json=message, headers=headers, allow_redirects=False) as answer:
            await answer.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RetryAfter(1, f"the provider does not answer ({type(error).__name__})") from None
    if answer.status in _INVALID:
        raise NeverRetry(f"the provider calls the notification invalid ({answer.status})")
    if answer.status >= 300:
        wait = answer.headers.get("Retry-After", "")
        raise RetryAfter(int(wait) if wait.isdecimal() else 1, f"the provider answered {answer.status}")
