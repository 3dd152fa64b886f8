"""The watcher's HTTP interface. It only reads, and never waits for Kafka."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from guardian import page
from guardian.errors import GuardianError
from guardian.history.history import History
from guardian.history.metrics import HistoryCollector
from guardian.history.routes import routes as history_routes
from guardian.notify.receivers import Receivers
from guardian.service import api, metrics
from guardian.service.access import Password, RequirePassword
from guardian.service.cluster import Cluster
from guardian.service.monitor import NoReading
from guardian.service.throttle_metrics import ByCluster

_MAX_CONNECTIONS = 512  # A browser holds up to six.
_PROBES = "/healthz", "/readyz"


def application(
    clusters: Sequence[Cluster], history: History, receivers: Receivers | None, password: Password
) -> Starlette:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(HistoryCollector(history))
    registry.register(ByCluster({c.name: c.throttle_loop.collector for c in clusters if c.config.protect}))

    def chunks() -> Iterator[str | bytes]:
        yield generate_latest(registry)
        yield from filter(None, metrics.render(clusters, receivers))

    async def scrape(_: Request) -> Response:
        return StreamingResponse(chunks(), media_type="text/plain; version=0.0.4; charset=utf-8")

    async def alive(_: Request) -> Response:
        sampling = all(cluster.monitor.alive for cluster in clusters)
        return PlainTextResponse("ok\n") if sampling else PlainTextResponse("not sampling\n", 503)

    async def ready(request: Request) -> Response:
        """While any cluster has a reading, so that one which is down does not take the others off the air."""
        asked, causes = request.query_params.get("cluster"), []
        for cluster in (each for each in clusters if asked in (None, each.name)):
            try:
                cluster.monitor.latest()
            except NoReading as error:
                causes.append(f"{cluster.name}: {error}\n" if cluster.name else f"{error}\n")
            else:
                return PlainTextResponse("ok\n")
        if not password.allows(request.headers):  # A cause names brokers and users.
            return PlainTextResponse("no reading\n", 503)
        return (
            PlainTextResponse("".join(causes), 503) if causes else PlainTextResponse("no such cluster\n", 404)
        )

    return Starlette(
        routes=[
            Route("/metrics", scrape),
            *map(Route, _PROBES, (alive, ready)),
            *api.routes(clusters),
            *history_routes(history),
            *page.routes(),
        ],
        middleware=[
            Middleware(RequirePassword, password, _PROBES),
            Middleware(GZipMiddleware, compresslevel=1),
        ],
    )


@contextlib.contextmanager
def serving(
    app: ASGIApp,
    host: str,
    port: int,
    *,
    max_connections: int = _MAX_CONNECTIONS,
    keep_alive: int = 5,
    tls: ssl.SSLContext | None = None,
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
    settings.load()
    settings.ssl = tls
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=[[listener]], name="guardian-http", daemon=True)
    with listener:
        url = f"{'https' if tls else 'http'}://{url_host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(5)
