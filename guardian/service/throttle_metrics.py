"""The throttle's metrics in the watcher, made at scrape time from its latest state."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_PRODUCER_METRICS = {
    "demand": ("demand_records_per_second", "Records that callers asked producers to send."),
    "admitted": ("admitted_records_per_second", "Records that producers admitted."),
    "refused": ("refused_records_per_second", "Records that producers refused."),
    "would_refuse": ("would_refuse_records_per_second", "Admitted records over an observed budget."),
    "waited": ("waiting_callers", "Seconds that callers waited for the budget, each second."),
}


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"guardian_throttle_{name}", description, labels=labels)


class ThrottleCollector(Collector):
    def __init__(self, state: Callable[[], dict[str, Any]]) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        state = self._state()
        for name, description, value in (
            ("publishing", "1 on the replica that publishes budgets.", state["publishing"]),
            ("errors", "Current errors of the throttle; the log names them.", len(state["errors"])),
            (
                "signal_age_seconds",
                "Time since Kafka last acknowledged a budget from this replica.",
                state["signal_age"],
            ),
        ):
            gauge = _gauge(name, description, "watcher")
            if value is not None:
                gauge.add_metric([state["watcher"]], value)
            yield gauge
        yield from _by_topic(state["topics"])


class ByCluster(Collector):
    """Merges the clusters' families, and labels the series of each cluster that has a name."""

    def __init__(self, collectors: Mapping[str | None, ThrottleCollector]) -> None:
        self._collectors = collectors

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for cluster, collector in self._collectors.items():
            label = {"cluster": cluster} if cluster else {}
            for family in collector.collect():
                into = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                into.samples += [each._replace(labels=label | each.labels) for each in family.samples]
        yield from merged.values()


def _by_topic(topics: list[dict[str, Any]]) -> Iterator[Metric]:
    budget_labels = "topic", "group", "mode"
    engaged = _gauge("engaged", "1 while there is a budget. An override has no group.", *budget_labels)
    rate = _gauge("budget_records_per_second", "The budget, while there is one.", *budget_labels)
    limit = _gauge("limit_records_per_second", "What each producer may write.", "topic", "priority")
    uncontrolled = _gauge(
        "uncontrolled_records_per_second", "Writes by producers that are not throttled.", "topic"
    )
    producers = _gauge("producers", "Producers that report demand.", "topic")
    reported = {field: _gauge(*names, "topic", "priority") for field, names in _PRODUCER_METRICS.items()}
    for topic in topics:
        name = topic["topic"]
        for budget in topic["budgets"]:
            labels = [name, budget["group"] or "", budget["mode"]]
            engaged.add_metric(labels, budget["rate"] is not None)
            if budget["rate"] is not None:
                rate.add_metric(labels, budget["rate"])
        uncontrolled.add_metric([name], topic["uncontrolled"])
        producers.add_metric([name], len({entry["producer"] for entry in topic["producers"]}))
        totals: Counter[tuple[str, str]] = Counter()
        for entry in topic["producers"]:
            for field in _PRODUCER_METRICS:
                totals[field, entry["priority"]] += entry[field]
        for priority, allowed in topic["limits"].items():
            if allowed is not None:
                limit.add_metric([name, priority], allowed)
            for field, gauge in reported.items():
                gauge.add_metric([name, priority], totals[field, priority])
    yield from (engaged, rate, limit, uncontrolled, producers, *reported.values())
