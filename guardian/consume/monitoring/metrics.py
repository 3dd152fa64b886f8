"""The consumer's metrics. They are read from its status when Prometheus asks, and add no work for each record."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from guardian.consume.backpressure.pause import Reason
from guardian.consume.monitoring.status import Status


def _oldest(handler: Status) -> Any:
    return handler["oldest"]["seconds"] if handler["oldest"] else 0


_BY_HANDLER: list[tuple[type[Counter] | type[Gauge], str, str, Callable[[Status], Any]]] = [
    (Gauge, "in_flight_records", "Records read and not finished.", lambda h: h["in_flight"]),
    (Gauge, "in_flight_bytes", "Their keys, values and headers.", lambda h: h["in_flight_bytes"]),
    (Gauge, "running_calls", "Calls of the handler under way.", lambda h: h["running"]),
    (Gauge, "concurrency_limit", "Calls allowed at once.", lambda h: h["concurrency"]),
    (Gauge, "breaker_open", "1 while every call finds the downstream away.", lambda h: h["breaker_open"]),
    (Gauge, "failing_records", "Records that have failed and will be tried again.", lambda h: h["failing"]),
    (Gauge, "stuck", "1 while nothing succeeds, and waiting will not help.", lambda h: h["state"] == "stuck"),
    (Gauge, "pool_limited", "1 while a pool keeps calls back.", lambda h: bool(h["limiting_pool"])),
    (Gauge, "oldest_unfinished_seconds", "Time since the oldest unfinished record was read.", _oldest),
    (Counter, "pauses", "Times that a partition was paused.", lambda h: h["pauses"]),
    (Counter, "waiting_seconds", "Time from reading records to their start.", lambda h: h["waited"]),
    (Counter, "working_seconds", "Time spent in calls of the handler.", lambda h: h["worked"]),
]
_PREFIX = "guardian_consumer_"
_LABELS = ["group", "handler"]


class ConsumerMetrics(Collector):
    """All the apps that run in this process."""

    def __init__(self) -> None:
        self.apps: list[Callable[[], Status]] = []

    def collect(self) -> Iterator[Metric]:
        statuses = [status() for status in list(self.apps)]
        handlers = {(s["group"], h["name"]): h for s in statuses for h in s["handlers"]}
        for kind, name, meaning, read in _BY_HANDLER:
            family = kind(_PREFIX + name, meaning, labels=_LABELS)
            for labels, handler in handlers.items():
                family.add_metric(labels, float(read(handler)))
            yield family

        held = Gauge(_PREFIX + "assigned_partitions", "Partitions held.", labels=[*_LABELS, "topic"])
        paused = Gauge(_PREFIX + "paused_partitions", "Paused now.", labels=[*_LABELS, "reason"])
        outcomes = Counter(_PREFIX + "records", "Records, by outcome.", labels=[*_LABELS, "outcome"])
        ages = Histogram(_PREFIX + "record_age_seconds", "Age at the start of a call.", labels=_LABELS)
        holding = Gauge(
            _PREFIX + "holding_seconds",
            "For how long an error has held records.",
            labels=[*_LABELS, "fault", "error"],
        )
        for labels, handler in handlers.items():
            if hold := handler["holding"]:
                holding.add_metric([*labels, hold["fault"], hold["error_class"]], hold["seconds"])
            for topic, count in handler["topics"].items():
                held.add_metric([*labels, topic], count)
            for reason in get_args(Reason):
                paused.add_metric([*labels, reason], handler["paused"].get(reason, 0))
            for outcome, count in handler["outcomes"].items():
                outcomes.add_metric([*labels, outcome], count)
            buckets = list(zip(handler["ages"], accumulate(handler["ages"].values()), strict=True))
            ages.add_metric(labels, buckets, handler["age_sum"])

        pools = Gauge(_PREFIX + "pool_utilization_ratio", "Use over size.", labels=["group", "pool"])
        for labels, pool in {(s["group"], p["name"]): p for s in statuses for p in s["pools"]}.items():
            if pool["size"]:
                pools.add_metric(labels, pool["used"] / pool["size"])
        yield from (held, paused, outcomes, ages, holding, pools)


metrics = ConsumerMetrics()
REGISTRY.register(metrics)
