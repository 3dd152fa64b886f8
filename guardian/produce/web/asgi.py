"""The middleware for FastAPI, Starlette, Django and other ASGI applications on asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from guardian.produce.throttle import reservations
from guardian.produce.web.admission import Admission
from guardian.produce.web.refusal import OVERLOAD_ERRORS, Refusal
from guardian.produce.web.routes import Request

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]


class ASGIMiddleware:
    """`app.add_middleware(ASGIMiddleware, Admission(...))`. WebSockets and lifespan events pass untouched."""

    def __init__(self, app: Callable[[Event, Receive, Send], Awaitable[None]], admission: Admission) -> None:
        self._app = app
        self._admission = admission

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or self._admission.is_health_check(_path(scope)):
            return await self._app(scope, receive, send)
        try:
            await self._serve(scope, receive, send)
        except Refusal as refusal:
            status, headers, body = refusal.response()
            encoded = [(name.encode(), value.encode()) for name, value in headers]
            await send({"type": "http.response.start", "status": status.value, "headers": encoded})
            await send({"type": "http.response.body", "body": body})

    async def _serve(self, scope: Event, receive: Receive, send: Send) -> None:
        status = None

        async def send_and_note_status(event: Event) -> None:
            nonlocal status
            if event["type"] == "http.response.start":
                status = event["status"]
            await send(event)

        dequeued = asyncio.Event()
        admitted = self._admission.enter(_request(scope), dequeued.set)
        token = reservations.current.set(admitted.reservation or reservations.current.get())
        try:
            if admitted.queued:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._admission.latency):
                        await dequeued.wait()
            admitted.start()
            await self._app(scope, receive, send_and_note_status)
        except OVERLOAD_ERRORS as error:
            if status is not None:
                raise
            raise Refusal.from_error(error) from error
        finally:
            admitted.end(status)
            reservations.current.reset(token)


def _path(scope: Event) -> str:
    """The path as the application's own routes see it."""
    path: str = scope["path"]
    relative = path.removeprefix(scope.get("root_path", ""))
    return (relative or "/") if relative[:1] in ("", "/") else path


def _request(scope: Event) -> Request:
    headers: dict[str, str] = {}
    for name, value in scope["headers"]:  # The first of a repeated header wins, as in Starlette.
        headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1"))
    address = scope["client"][0] if scope.get("client") else None
    return Request(scope["method"].upper(), _path(scope), headers, address, scope)
