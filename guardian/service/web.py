"""The watcher's HTTP interface. It only reads, and never waits for Kafka."""

import contextlib
import socket
import threading
from collections.abc import Iterator

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from guardian.errors import GuardianError
from guardian.service import metrics
from guardian.service.config import Config
from guardian.service.monitor import Monitor, NoReading
from guardian.service.throttling import ThrottleLoop
from guardian.watch.filters import without
from guardian.watch.report_json import to_json

_MAX_CONNECTIONS = 64
_MAX_PARAMETERS = 100
_PARAMETERS = "group", "topic", "exclude", "exclude_topic", "partitions", "history"


def application(monitor: Monitor, throttle_loop: ThrottleLoop, config: Config) -> Starlette:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    if config.protect:
        registry.register(throttle_loop.collector)
    report_lock = threading.Lock()  # A large cluster's report takes tens of megabytes to encode.

    def page() -> Iterator[str | bytes]:
        yield generate_latest(registry)
        yield from filter(None, metrics.render(monitor, partitions=config.partition_metrics))

    async def scrape(_: Request) -> Response:
        return StreamingResponse(page(), media_type="text/plain; version=0.0.4; charset=utf-8")

    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n") if monitor.alive else PlainTextResponse("not sampling\n", 503)

    async def ready(_: Request) -> Response:
        try:
            monitor.latest()
        except NoReading as error:
            return PlainTextResponse(f"{error}\n", 503)
        return PlainTextResponse("ok\n")

    def groups(request: Request) -> Response:
        query = request.query_params
        if unknown := set(query) - set(_PARAMETERS):
            return _error_response(f"unknown parameter {min(unknown)}; use {', '.join(_PARAMETERS)}")
        if len(query.multi_items()) > _MAX_PARAMETERS:
            return _error_response(f"at most {_MAX_PARAMETERS} parameters; use a pattern")
        partitions, history = query.get("partitions", "true"), query.get("history", "0")
        if partitions not in ("true", "false"):
            return _error_response("partitions must be true or false")
        if not (history.isascii() and history.isdigit() and len(history) <= 4):
            return _error_response("history must be a number of points, from 0 to 9999")
        try:
            with report_lock:
                names = query.getlist("group"), query.getlist("topic")
                report = monitor.report(*names, partitions=partitions == "true", history=int(history))
                if any(excluded := (query.getlist("exclude"), query.getlist("exclude_topic"))):
                    report = without(report, *excluded)
                body = to_json(report)
        except NoReading as error:
            return _error_response(str(error), 503)
        return Response(body, media_type="application/json")

    async def throttle(_: Request) -> Response:
        return JSONResponse(throttle_loop.state())

    async def index(_: Request) -> Response:
        return PlainTextResponse("".join(f"{path}\n" for path in pages))

    pages = {
        "/metrics": scrape,
        "/healthz": alive,
        "/readyz": ready,
        "/api/v1/groups": groups,
        "/api/v1/throttle": throttle,
    }
    return Starlette(
        routes=[Route("/", index), *(Route(path, endpoint) for path, endpoint in pages.items())],
        middleware=[Middleware(GZipMiddleware, compresslevel=1)],
    )


def _error_response(message: str, status: int = 400) -> Response:
    return JSONResponse({"error": message}, status)


@contextlib.contextmanager
def serving(
    app: ASGIApp, host: str, port: int, *, max_connections: int = _MAX_CONNECTIONS, keep_alive: int = 5
) -> Iterator[str]:
    """Serve on a thread for the length of the block, and yield the URL. Port 0 takes any free one."""
    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise GuardianError(f"cannot listen on {url_host}:{port}: {why}; set `listen` or --listen") from None
    # Connections inherit this. Without it, a body waits up to 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        proxy_headers=False,
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        limit_concurrency=max_connections,
        timeout_keep_alive=keep_alive,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=[[listener]], name="guardian-http", daemon=True)
    with listener:
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(5)
