"""The gate's HTTP interface, as an ASGI application. No answer waits for Kafka, or for a budget.

It goes by the path as it was sent. A router that decodes, normalises or redirects could let the client's part
of `/envoy/../admit` choose the endpoint.
"""

import json
import time
from collections.abc import Sequence
from http import HTTPStatus

from prometheus_client import generate_latest
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from guardian.gate.config import Config
from guardian.gate.errors import BadRequest
from guardian.gate.routing import RouteTable, Writes
from guardian.gate.scripts import requested_writes
from guardian.produce.throttle.throttle import Throttle
from guardian.produce.web.admission import take_budget
from guardian.produce.web.refusal import REQUESTS, Refusal

Response = tuple[HTTPStatus, Sequence[tuple[str, str]], bytes]

MAX_WAIT_FOR_BUDGETS = 5.0  # After its start, the gate is ready at the latest after this many seconds.

_ADMITTED: Response = HTTPStatus.OK, [("content-length", "0")], b""
# Headers that gateways and browsers add. A request with one of them is not a script's own.
_RELAYED = "forwarded", "via", "x-forwarded-for", "x-forwarded-uri", "x-real-ip", "origin"


class Gate:
    """Scripts have a throttle of their own, so that they and the gateway's clients each get a fair share."""

    def __init__(self, config: Config, gateway: Throttle, scripts: Throttle) -> None:
        self._config, self._gateway, self._scripts = config, gateway, scripts
        self._routes = RouteTable(config.routes)
        self._ready_at = time.monotonic() + MAX_WAIT_FOR_BUDGETS
        for outcome in "admitted", "budget", "no_route", "invalid":
            REQUESTS.labels(outcome)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, headers, body = self._answer(scope)
        except Refusal as refusal:
            status, headers, body = refusal.response()
        except BadRequest as error:
            REQUESTS.labels("invalid").inc()
            status, headers, body = _error(error)
        encoded = [(name.encode(), value.encode()) for name, value in headers]
        await send({"type": "http.response.start", "status": status.value, "headers": encoded})
        await send({"type": "http.response.body", "body": body})

    def topics_without_budget(self) -> list[str]:
        """The routes' topics that no watcher is known to protect."""
        topics = {topic for route in self._config.routes for topic in route.topics}
        return sorted(topic for topic in topics if self._gateway.status(topic) is None)

    def _answer(self, scope: Scope) -> Response:
        path = scope["raw_path"].decode(errors="replace")
        if path == "/check":
            return self._check(_header(scope, "X-Forwarded-Method"), _header(scope, "X-Forwarded-Uri"))
        if path.startswith("/envoy/"):
            return self._check(scope["method"], path.removeprefix("/envoy"))
        if path == "/admit":
            _require_script(scope)
            query = scope["query_string"].decode(errors="replace")
            return _admit(self._scripts, requested_writes(query, self._config.admit))
        if path == "/readyz" and not self._is_ready():
            return _text(b"waiting for the first budgets\n", HTTPStatus.SERVICE_UNAVAILABLE)
        if path in ("/healthz", "/readyz"):
            return _text(b"ok\n")
        if path == "/metrics":
            return _text(generate_latest(), content_type="text/plain; version=0.0.4")
        message = "the paths are /check, /envoy/PATH, /admit, /healthz, /readyz and /metrics"
        raise BadRequest(message, HTTPStatus.NOT_FOUND)

    def _check(self, method: str, uri: str) -> Response:
        if writes := self._routes.find(method, uri):
            return _admit(self._gateway, writes)
        REQUESTS.labels("no_route").inc()
        return _ADMITTED

    def _is_ready(self) -> bool:
        """It stays ready without Kafka: it then admits everything, and some gateways fail without a gate."""
        if time.monotonic() < self._ready_at:
            if not self._config.routes or self.topics_without_budget():
                return False
            self._ready_at = 0.0
        return True


def _admit(throttle: Throttle, writes: Writes) -> Response:
    take_budget(throttle, writes.records, writes.priority)
    REQUESTS.labels("admitted").inc()
    return _ADMITTED


def _header(scope: Scope, name: str) -> str:
    """With two values, one may be the client's, and there is no telling which."""
    wanted = name.lower().encode()
    values: list[bytes] = [value for each, value in scope["headers"] if each == wanted]
    if len(values) != 1:
        raise BadRequest(f"the gateway must send exactly one {name} header")
    return values[0].decode(errors="replace")


def _require_script(scope: Scope) -> None:
    headers = Headers(scope=scope)
    if scope["method"] != "POST":
        raise BadRequest("use POST", HTTPStatus.METHOD_NOT_ALLOWED)
    if any(name in headers for name in _RELAYED):
        raise BadRequest("/admit does not answer through a proxy, or to a browser", HTTPStatus.FORBIDDEN)
    if headers.get("content-length", "0") != "0" or "transfer-encoding" in headers:
        raise BadRequest("/admit takes no body; put the parameters in the URL")


def _text(body: bytes, status: HTTPStatus = HTTPStatus.OK, content_type: str = "text/plain") -> Response:
    headers = [("content-type", f"{content_type}; charset=utf-8"), ("content-length", str(len(body)))]
    return status, headers, body


def _error(error: BadRequest) -> Response:
    """It closes the connection, so that the rest of a large body is not read."""
    body = json.dumps({"detail": error.message, "reason": "invalid"}).encode()
    status, headers, _ = _text(body, error.status, "application/json")
    allow = [("allow", "POST")] if status == HTTPStatus.METHOD_NOT_ALLOWED else []
    return status, [*headers, *allow, ("connection", "close")], body
