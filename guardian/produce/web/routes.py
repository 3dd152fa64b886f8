"""Maps a request to the topics that it will write to, and to its priority."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guardian.errors import ConfigError
from guardian.produce.throttle.throttle import Priority, valid_priority


@dataclass(frozen=True)
class Request:
    """What is known before the body is read. `raw` is the ASGI scope or the WSGI environ."""

    method: str
    path: str
    headers: Mapping[str, str]  # Names are in lower case.
    address: str | None
    raw: Mapping[str, Any]


class Route:
    """The topics that an endpoint writes to, and its priority, which may be a function of the request."""

    def __init__(self, *topics: str, priority: Priority | Callable[[Request], Priority] = "normal") -> None:
        if not all(isinstance(topic, str) for topic in topics):
            raise ConfigError(f"a Route takes topics one by one, as in Route('a', 'b'), not {topics!r}")
        self.topics: Sequence[str] = tuple(dict.fromkeys(topics))
        self._priority = priority if callable(priority) else valid_priority(priority)

    def priority(self, request: Request) -> Priority:
        return valid_priority(self._priority(request)) if callable(self._priority) else self._priority


Router = Callable[[Request], Route | None]


def build_router(routes: Mapping[str, Route]) -> Router:
    """The first `METHOD /path` that matches wins. `{name}` matches one segment, and a trailing `*` the rest."""
    table = [(_pattern(text, route), route) for text, route in routes.items()]

    def find(request: Request) -> Route | None:
        request_line = f"{request.method} {request.path}"
        return next((route for pattern, route in table if pattern.fullmatch(request_line)), None)

    return find


def _pattern(text: str, route: Route) -> re.Pattern[str]:
    pattern = route_pattern(text)
    if not pattern or not isinstance(route, Route):
        raise ConfigError(
            f"routes: cannot use {text!r}; write entries like 'POST /orders/{{id}}': Route('orders') "
            "or '* /hooks/*': Route('hooks')"
        )
    return pattern


def route_pattern(text: str) -> re.Pattern[str] | None:
    """What matches the `METHOD /path` of a route's requests. None if `text` is not a route."""
    parts = re.fullmatch(r"\s*([A-Za-z]+|\*)\s+((?:/(?:\{\w+\}|[^/\s{}<>*?]*))+)((?<=/)\*)?\s*", text)
    if not parts:
        return None
    method, path, rest = parts.groups()
    segments = ["[^/]+" if part[:1] == "{" else re.escape(part) for part in path.rstrip("/").split("/")]
    method = r"\S+" if method == "*" else method.upper()
    return re.compile(f"{method} {'/'.join(segments)}{'(/.*)?' if rest else '/?'}", re.DOTALL)
