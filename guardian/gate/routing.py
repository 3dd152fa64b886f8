"""Finds what a request through a gateway will write. Only its method and path count."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guardian.gate import paths
from guardian.gate.config import RouteRule
from guardian.gate.errors import BadRequest
from guardian.produce.web.routes import route_pattern
from guardian.wire.signals import PRIORITIES, Priority

_METHOD = re.compile(r"[A-Za-z_-]{1,32}")


class Writes(NamedTuple):
    records: dict[str, int]  # By topic.
    priority: Priority


class RouteTable:
    def __init__(self, routes: Sequence[RouteRule]) -> None:
        exact = [(pattern, route) for route in routes if (pattern := route_pattern(route.match))]
        any_case = [(re.compile(each.pattern, each.flags | re.IGNORECASE), route) for each, route in exact]
        self._tables = exact, any_case  # Express and ASP.NET ignore a path's case.

    def find(self, method: str, uri: str) -> Writes | None:
        """If readings of the request fit different routes: all of their topics, at the lowest priority."""
        if not _METHOD.fullmatch(method):
            raise BadRequest("the method is not an HTTP method")
        method = method.upper()
        methods = ("HEAD", "GET") if method == "HEAD" else (method,)  # Servers run GET's endpoint for HEAD.
        lines = [f"{each} {path}" for path in paths.readings(uri) for each in methods]
        records: dict[str, int] = {}
        priority = PRIORITIES[0]
        for table in self._tables:
            for line in lines:
                route = next((route for pattern, route in table if pattern.fullmatch(line)), None)
                if route and route.topics:
                    records |= {topic: max(route.records, records.get(topic, 0)) for topic in route.topics}
                    priority = max(priority, route.priority, key=PRIORITIES.index)
        return Writes(records, priority) if records else None
