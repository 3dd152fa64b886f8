"""The HTTP API of the history and the events. docs/history.md is its reference."""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from guardian.errors import ConfigError
from guardian.history.charts import Charts, Span
from guardian.history.events import KINDS, MAX_LIMIT, Selection
from guardian.history.grid import MAX_CELLS
from guardian.history.history import History
from guardian.history.times import LATEST, moment

_MAX_PARAMETERS = 100
_DEFAULT_SPAN = 3600.0

_Json = dict[str, Any]


class _WhichCluster(ConfigError):
    """`cluster` is missing or unknown."""


def routes(history: History) -> list[Route]:
    def route(path: str, answer: Callable[[QueryParams], _Json], *allowed: str) -> Route:
        def endpoint(request: Request) -> Response:
            query, status = request.query_params, 200
            try:
                if unknown := set(query) - {*allowed, "cluster"}:
                    raise ConfigError(
                        f"unknown parameter {min(unknown)}; use {', '.join([*allowed, 'cluster'])}"
                    )
                if len(query.multi_items()) > _MAX_PARAMETERS:
                    raise ConfigError(f"at most {_MAX_PARAMETERS} parameters; use a pattern")
                body = answer(query) | {"problem": history.problem}
            except _WhichCluster as error:
                body = {"error": str(error), "clusters": list(filter(None, history.recorders))}
                status = 404 if "cluster" in query else 400
            except ConfigError as error:
                body, status = {"error": str(error)}, 400
            return Response(to_json(body), status, media_type="application/json")

        return Route(f"/api/v1/{path}", endpoint)

    def chart(
        name: str, of: str, points: int, most: int, read: Callable[[Charts, list[str], Span], _Json]
    ) -> Route:
        def answer(query: QueryParams) -> _Json:
            cluster, *others = _clusters(history, query)
            if others:
                raise _WhichCluster("this watcher has several clusters; choose one with cluster=")
            span = Span(
                *_range(query, history.clock(), _DEFAULT_SPAN), _number(query, "points", points, 2, most)
            )
            return _named(cluster) | read(history.recorders[cluster].charts, query.getlist(of), span)

        return route(f"history/{name}", answer, of, "since", "until", "points")

    def events(query: QueryParams) -> _Json:
        if unknown := set(query.getlist("kind")) - set(KINDS):
            raise ConfigError(f"unknown kind {min(unknown)!r}; use {', '.join(KINDS)}")
        since, until = _range(query, history.clock(), LATEST)
        groups, topics, kinds = map(query.getlist, ("group", "topic", "kind"))
        limit = _number(query, "limit", 200, 1, MAX_LIMIT)
        selection = Selection(since, until if "until" in query else LATEST, groups, topics, kinds, limit)
        found = [
            _named(cluster) | event.as_json()
            for cluster in _clusters(history, query)
            for event in history.recorders[cluster].events(selection)
        ]
        found.sort(key=lambda event: -event["time"])
        return {"events": found[:limit], "truncated": len(found) > limit}

    return [
        route("events", events, "since", "until", "group", "topic", "kind", "limit"),
        route("history", lambda _: history.status()),
        chart("group", "group", 300, MAX_CELLS, lambda charts, names, span: charts.group(_one(names), span)),
        chart(
            "partitions", "group", 120, 500, lambda charts, names, span: charts.partitions(_one(names), span)
        ),
        chart("trends", "group", 30, 120, Charts.trends),
        chart("throttle", "topic", 300, MAX_CELLS, Charts.throttle),
    ]


def _clusters(history: History, query: QueryParams) -> list[str | None]:
    if (name := query.get("cluster")) is None:
        return list(history.recorders)
    if name not in history.recorders:
        known = ", ".join(filter(None, history.recorders))
        raise _WhichCluster(f"there is no cluster {name}; " + (f"use {known}" if known else "leave it out"))
    return [name]


def _named(cluster: str | None) -> _Json:
    return {} if cluster is None else {"cluster": cluster}


def _one(groups: list[str]) -> str:
    if len(groups) != 1:
        raise ConfigError("name one group, as in group=billing")
    return groups[0]


def _range(query: QueryParams, now: float, default_span: float) -> tuple[float, float]:
    until = moment(query.get("until", "now"), "until", now)
    since = moment(query["since"], "since", now) if "since" in query else max(0, until - default_span)
    if since > until and "until" in query:
        raise ConfigError("since must be before until")
    return since, max(since, until)


def _number(query: QueryParams, name: str, default: int, least: int, most: int) -> int:
    text = query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 9 and least <= int(text) <= most):
        raise ConfigError(f"{name} must be a number from {least} to {most}")
    return int(text)
