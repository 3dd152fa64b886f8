"""Posts records to a URL. Run it as `guardian run consumers.forwarder:app`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import aiohttp

from consumers.forwarder.requests import RawRecord, headers_of, url_of
from consumers.forwarder.responses import RequestFailed, check
from consumers.forwarder.settings import Settings
from guardian import App

settings = Settings.read()
app = App(group=settings.group)
session: aiohttp.ClientSession

_MAX_RESPONSE_BYTES = 64 * 1024


@app.on_startup
async def connect() -> AsyncIterator[None]:
    global session
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # the handler's concurrency is the limit
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers=settings.fixed_headers(),
    )
    yield
    await session.close()


@app.handler(
    *settings.topics,
    concurrency=settings.concurrency,
    rate=settings.rate,
    timeout=settings.timeout,
    attempts=settings.attempts,
    wait_on=lambda error: isinstance(error, RequestFailed) and error.status in settings.wait_statuses,
)
async def forward(record: RawRecord) -> None:
    url, headers = url_of(settings.url.get_secret_value(), record), headers_of(record)
    try:
        async with session.post(url, data=record.value, headers=headers, allow_redirects=False) as response:
            # Read the body so that the connection can be reused. Only the status matters.
            with contextlib.suppress(asyncio.IncompleteReadError, aiohttp.ClientError):
                await response.content.readexactly(_MAX_RESPONSE_BYTES)
    except aiohttp.ClientError as error:  # its text may quote the URL, which may be a secret
        cause = getattr(error, "strerror", None) or type(error).__name__
        kind = ConnectionError if isinstance(error, aiohttp.ClientConnectionError) else RequestFailed
        raise kind(f"no answer from {url.host}: {cause}") from None
    check(response.status, response.headers.get("Retry-After"))
