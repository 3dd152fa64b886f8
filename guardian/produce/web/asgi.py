"""The middleware for FastAPI, Starlette, Django and other ASGI applications on asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from guardian.produce.throttle import reservation
from guardian.produce.web.admission import Admission
from guardian.produce.web.refusal import OVERLOAD, Refusal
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
        if scope["type"] != "http" or self._admission.is_health(_path(scope)):
            return await self._app(scope, receive, send)
        try:
            await self._serve(scope, receive, send)
        except Refusal as refusal:
            status, headers, body = refusal.answer()
            encoded = [(name.encode(), value.encode()) for name, value in headers]
            await send({"type": "http.response.start", "status": status.value, "headers": encoded})
            await send({"type": "http.response.body", "body": body})

    async def _serve(self, scope: Event, receive: Receive, send: Send) -> None:
        status = None

        async def watch(event: Event) -> None:
            nonlocal status
            if event["type"] == "http.response.start":
                status = event["status"]
            await send(event)

        moved = asyncio.Event()
        visit = self._admission.enter(_request(scope), moved.set)
        before = reservation.current.set(visit.ticket or reservation.current.get())
        try:
            if visit.queued:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._admission.latency):
                        await moved.wait()
            visit.start()
            await self._app(scope, receive, watch)
        except OVERLOAD as error:
            if status is not None:
                raise
            raise Refusal.of(error) from error
        finally:
            visit.end(status)
            reservation.current.reset(before)


def _path(scope: Event) -> str:
    """The path as the application's own routes see it."""
    path: str = scope["path"]
    within = path.removeprefix(scope.get("root_path", ""))
    return (within or "/") if within[:1] in ("", "/") else path


def _request(scope: Event) -> Request:
    headers: dict[str, str] = {}
    for name, value in scope["headers"]:  # of a repeated header the first, as Starlette reads it
        headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1"))
    address = scope["client"][0] if scope.get("client") else None
    return Request(scope["method"].upper(), _path(scope), headers, address, scope)
