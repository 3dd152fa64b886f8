"""The HTTP API of the history and the events. docs/history.md is its reference."""

from collections.abc import Callable
from typing import Any

from starlette.datastructures import QueryParams
from starlette.routing import Route

from guardian.history.charts import Charts, Span
from guardian.history.events import KINDS, MAX_LIMIT, Selection
from guardian.history.grid import MAX_CELLS
from guardian.history.history import History
from guardian.history.times import LATEST, moment
from guardian.watch import endpoints
from guardian.watch.endpoints import Refusal, choose, number

_DEFAULT_SPAN = 3600.0

_Json = dict[str, Any]


def routes(history: History) -> list[Route]:
    def route(path: str, answer: Callable[[QueryParams], _Json], *allowed: str) -> Route:
        return endpoints.route(path, lambda query: answer(query) | {"problem": history.problem}, *allowed)

    def chart(
        name: str, of: str, points: int, most: int, read: Callable[[Charts, list[str], Span], _Json]
    ) -> Route:
        def answer(query: QueryParams) -> _Json:
            cluster, recorder = choose(history.recorders, query)
            span = Span(
                *_range(query, history.clock(), _DEFAULT_SPAN), number(query, "points", points, 2, most)
            )
            return _named(cluster) | read(recorder.charts, query.getlist(of), span)

        return route(f"history/{name}", answer, of, "since", "until", "points")

    def events(query: QueryParams) -> _Json:
        if unknown := set(query.getlist("kind")) - set(KINDS):
            raise Refusal(f"unknown kind {min(unknown)!r}; use {', '.join(KINDS)}")
        since, until = _range(query, history.clock(), LATEST)
        groups, topics, kinds = map(query.getlist, ("group", "topic", "kind"))
        limit = number(query, "limit", 200, 1, MAX_LIMIT)
        selection = Selection(since, until if "until" in query else LATEST, groups, topics, kinds, limit)
        chosen = [choose(history.recorders, query)] if "cluster" in query else history.recorders.items()
        found = [
            _named(cluster) | event.as_json()
            for cluster, recorder in chosen
            for event in recorder.events(selection)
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


def _named(cluster: str | None) -> _Json:
    return {} if cluster is None else {"cluster": cluster}


def _one(groups: list[str]) -> str:
    if len(groups) != 1:
        raise Refusal("name one group, as in group=billing")
    return groups[0]


def _range(query: QueryParams, now: float, default_span: float) -> tuple[float, float]:
    until = moment(query.get("until", "now"), "until", now)
    since = moment(query["since"], "since", now) if "since" in query else max(0, until - default_span)
    if since > until and "until" in query:
        raise Refusal("since must be before until")
    return since, max(since, until)
