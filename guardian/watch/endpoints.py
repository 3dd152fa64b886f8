"""What the paths of the watcher's JSON API share: checks of the query, the choice of a cluster, and errors."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from guardian.errors import ConfigError

T = TypeVar("T")

_MAX_PARAMETERS = 100


class Refusal(Exception):
    """Becomes the answer, with `fields` beside its `error`."""

    def __init__(self, error: str, status: int = 400, **fields: object) -> None:
        self.status, self.body = status, {"error": error} | fields


def route(path: str, answer: Callable[[QueryParams], Any], *parameters: str) -> Route:
    """`answer` returns JSON-ready data, or encoded JSON. If it has `parameters`, others are refused."""
    allowed = *parameters, "cluster"

    def endpoint(request: Request) -> Response:
        query = request.query_params
        try:
            if parameters and (unknown := set(query) - set(allowed)):
                raise Refusal(f"unknown parameter {min(unknown)}; use {', '.join(allowed)}")
            if len(query.multi_items()) > _MAX_PARAMETERS:
                raise Refusal(f"at most {_MAX_PARAMETERS} parameters; use a pattern")
            body, status = answer(query), 200
        except Refusal as refusal:
            body, status = refusal.body, refusal.status
        except ConfigError as error:
            body, status = {"error": str(error)}, 400
        return Response(body if isinstance(body, bytes) else to_json(body), status, None, "application/json")

    return Route(f"/api/v1/{path}", endpoint)


def choose(clusters: Mapping[str | None, T], query: QueryParams) -> tuple[str | None, T]:
    """The cluster that the query names, or the only one."""
    asked, names = query.getlist("cluster"), list(filter(None, clusters))
    fitting = [(name, cluster) for name, cluster in clusters.items() if asked in ([], [name])]
    if len(fitting) == 1:
        return fitting[0]
    if not names:
        raise Refusal("this watcher has no `clusters:`, so name no cluster", 404, clusters=names)
    problem, status = (
        ("there is no such cluster", 404) if len(asked) == 1 else ("name one cluster with cluster=", 400)
    )
    raise Refusal(f"{problem}; the clusters are {', '.join(names)}", status, clusters=names)


def number(query: QueryParams, name: str, default: int, least: int, most: int) -> int:
    text = query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 9 and least <= int(text) <= most):
        raise Refusal(f"{name} must be a number from {least} to {most}")
    return int(text)
