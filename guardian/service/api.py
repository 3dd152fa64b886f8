"""The JSON API of the current readings. It only reads, and never waits for Kafka."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from guardian.service.cluster import Cluster
from guardian.service.monitor import NoReading
from guardian.watch.filters import without
from guardian.watch.report_json import to_json

_MAX_PARAMETERS = 100
_PARAMETERS = "group", "topic", "exclude", "exclude_topic", "partitions", "history", "cluster"


def routes(clusters: Sequence[Cluster]) -> list[Route]:
    def route(path: str, answer: Callable[[Cluster, Request], Response]) -> Route:
        def endpoint(request: Request) -> Response:
            chosen = _choose(clusters, request)
            return chosen if isinstance(chosen, Response) else answer(chosen, request)

        return Route(f"/api/v1/{path}", endpoint)

    async def listing(_: Request) -> Response:
        return JSONResponse({"clusters": list(map(_summary, clusters))})

    return [
        Route("/api/v1/clusters", listing),
        route("groups", _groups),
        route("throttle", lambda cluster, _: JSONResponse(cluster.throttle_loop.state())),
        route("silences", lambda cluster, _: JSONResponse(cluster.notice_loop.marks())),
    ]


def _choose(clusters: Sequence[Cluster], request: Request) -> Cluster | Response:
    """The cluster that the request names, or the only one. Otherwise, the answer that says so."""
    asked = request.query_params.getlist("cluster")
    fitting = [cluster for cluster in clusters if asked in ([], [cluster.name])]
    if len(fitting) == 1:
        return fitting[0]
    names = [cluster.name for cluster in clusters if cluster.name]
    if len(asked) != 1:
        error, status = f"name one cluster with cluster=; the clusters are {', '.join(names)}", 400
    elif names:
        error, status = f"there is no such cluster; the clusters are {', '.join(names)}", 404
    else:
        error, status = "this watcher has no `clusters:`, so name no cluster", 404
    return JSONResponse({"error": error, "clusters": names}, status)


def _summary(cluster: Cluster) -> dict[str, Any]:
    try:
        groups, error = len(cluster.monitor.latest().report.groups), None
    except NoReading as cause:
        groups, error = None, str(cause)
    return {
        "name": cluster.name,
        "up": error is None,
        "error": error,
        "time": cluster.monitor.succeeded_at,
        "interval": cluster.config.interval,
        "groups": groups,
    }


def _groups(cluster: Cluster, request: Request) -> Response:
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
        with cluster.report_lock:
            names = query.getlist("group"), query.getlist("topic")
            report = cluster.monitor.report(*names, partitions=partitions == "true", history=int(history))
            if any(excluded := (query.getlist("exclude"), query.getlist("exclude_topic"))):
                report = without(report, *excluded)
            body = to_json(report)
    except NoReading as error:
        return _error_response(str(error), 503)
    return Response(body, media_type="application/json")


def _error_response(message: str, status: int = 400) -> Response:
    return JSONResponse({"error": message}, status)
