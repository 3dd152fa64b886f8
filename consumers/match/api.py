"""The HTTP API. The relay and the three consumers run on its event loop."""

import contextlib
import pathlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import FastAPI, Header, Path, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from consumers.match import analytics, matches, notifications, ranking
from consumers.match.events import TOPIC
from consumers.match.relay import relaying
from consumers.match.settings import INVITATIONS, JOINS, settings
from consumers.match.storage import database
from guardian import Admission, ASGIMiddleware, Route, Throttle

APPS = notifications.app, ranking.app, analytics.app
STATUSES = {"joined": 201, "already joined": 200, "invited": 202, "full": 409, "no such match": 404}

Match = Annotated[int, Path(ge=1, lt=2**63)]
_NAME = r"^[A-Za-z0-9_.@-]{1,64}$"


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        await database.open()
        stack.push_async_callback(database.close)
        await database.pool.execute(pathlib.Path(__file__).with_name("tables.sql").read_text())
        for app in APPS:
            await stack.enter_async_context(app.running())
        await stack.enter_async_context(relaying())
        yield


api = FastAPI(title="Matches", lifespan=lifespan)

if settings.limits:
    admission = Admission(
        Throttle(),
        {
            "POST /matches/{match}/join": Route(TOPIC, priority=JOINS),
            "POST /matches/{match}/invitations/{player}": Route(TOPIC, priority=INVITATIONS),
        },
        concurrency=2 * settings.connections,
        latency="250ms",
        client=lambda request: request.headers.get("x-player") or request.address,
        client_rate=20,
        health=["/healthz", "/metrics", "/status"],
    )
    api.add_middleware(ASGIMiddleware, admission)


@api.post("/matches", status_code=201)
async def create() -> dict[str, int]:
    async with matches.connected() as connection:
        return {"id": await connection.fetchval("INSERT INTO matches DEFAULT VALUES RETURNING id")}


@api.post("/matches/{match}/join")
async def join(match: Match, x_player: Annotated[str, Header(pattern=_NAME)]) -> Response:
    outcome = await matches.join(match, x_player)
    return JSONResponse({"outcome": outcome}, STATUSES[outcome])


@api.post("/matches/{match}/invitations/{player}")
async def invite(match: Match, player: Annotated[str, Path(pattern=_NAME)]) -> Response:
    outcome = await matches.invite(match, player)
    return JSONResponse({"outcome": outcome}, STATUSES[outcome])


@api.get("/ranking")
async def best() -> dict[str, int]:
    async with matches.connected() as connection:
        rows = await connection.fetch("SELECT * FROM ranking ORDER BY points DESC, player LIMIT 20")
    return {row["player"]: row["points"] for row in rows}


@api.get("/healthz")
async def health() -> Response:
    live = all(app.status()["live"] for app in APPS)
    return JSONResponse({"live": live}, 200 if live else 503)


@api.get("/status")
async def status() -> dict[str, Any]:
    return {app.group: app.status() for app in APPS}


@api.get("/metrics")
async def metrics() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
