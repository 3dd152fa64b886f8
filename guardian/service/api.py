"""The JSON API of the current readings. It only reads, and never waits for Kafka."""

from collections.abc import Sequence
from typing import Any

from starlette.datastructures import QueryParams
from starlette.routing import Route

from guardian.service.cluster import Cluster
from guardian.service.monitor import NoReading
from guardian.watch.endpoints import Refusal, choose, number, route
from guardian.watch.filters import without
from guardian.watch.report_json import to_json

_PARAMETERS = "group", "topic", "exclude", "exclude_topic", "partitions", "history"


def routes(clusters: Sequence[Cluster]) -> list[Route]:
    def chosen(query: QueryParams) -> Cluster:
        return choose({cluster.name: cluster for cluster in clusters}, query)[1]

    return [
        route("clusters", lambda _: {"clusters": list(map(_summary, clusters))}),
        route("groups", lambda query: _groups(chosen(query), query), *_PARAMETERS),
        route("throttle", lambda query: chosen(query).throttle_loop.state()),
        route("silences", lambda query: chosen(query).notice_loop.marks()),
    ]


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


def _groups(cluster: Cluster, query: QueryParams) -> bytes:
    partitions, history = query.get("partitions", "true"), number(query, "history", 0, 0, 9999)
    if partitions not in ("true", "false"):
        raise Refusal("partitions must be true or false")
    try:
        with cluster.report_lock:
            names = query.getlist("group"), query.getlist("topic")
            report = cluster.monitor.report(*names, partitions=partitions == "true", history=history)
            if any(excluded := (query.getlist("exclude"), query.getlist("exclude_topic"))):
                report = without(report, *excluded)
            return to_json(report)
    except NoReading as error:
        raise Refusal(str(error), 503) from None
