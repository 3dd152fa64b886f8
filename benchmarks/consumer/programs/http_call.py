"""The handler of the `http` workload, which every contestant uses: async, or blocking for one without a loop."""

import http.client
import json
import threading

import aiohttp

from benchmarks.consumer.programs.probe import mark_handled, setup

_session: aiohttp.ClientSession
_thread_local = threading.local()


async def connect() -> None:
    global _session
    connector = aiohttp.TCPConnector(limit=setup.concurrency)
    _session = aiohttp.ClientSession(f"http://127.0.0.1:{setup.http_port}", connector=connector)


async def handle(value: bytes) -> None:
    async with _session.post("/events", data=value) as response:
        _check(response.status, await response.read())
    mark_handled(value[:4])


def handle_blocking(value: bytes) -> None:
    if not hasattr(_thread_local, "connection"):
        _thread_local.connection = http.client.HTTPConnection("127.0.0.1", setup.http_port)
    _thread_local.connection.request("POST", "/events", value)
    response = _thread_local.connection.getresponse()
    _check(response.status, response.read())
    mark_handled(value[:4])


def _check(status: int, body: bytes) -> None:
    if status != 200 or not json.loads(body)["ok"]:
        raise RuntimeError(f"the server answered {status}: {body!r}")
