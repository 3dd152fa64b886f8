"""The throttle's metrics in the watcher, made at scrape time from its latest state."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_REPORTED = {
    "demand": ("demand_records_per_second", "Records that producers were offered."),
    "admitted": ("admitted_records_per_second", "Records that producers admitted."),
    "refused": ("refused_records_per_second", "Records that producers refused."),
    "would_refuse": ("would_refuse_records_per_second", "Admitted records over an observed budget."),
    "waited": ("waiting_callers", "Seconds that callers waited for the budget, each second."),
}


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"guardian_throttle_{name}", meaning, labels=labels)


class ThrottleCollector(Collector):
    def __init__(self, state: Callable[[], dict[str, Any]]) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        state = self._state()
        for name, meaning, value in (
            ("publishing", "1 on the replica that publishes budgets.", state["publishing"]),
            ("errors", "Present obstacles to the throttle; its log names them.", len(state["errors"])),
            (
                "signal_age_seconds",
                "Time since Kafka last took a budget from this replica.",
                state["signal_age"],
            ),
        ):
            gauge = _gauge(name, meaning, "watcher")
            if value is not None:
                gauge.add_metric([state["watcher"]], value)
            yield gauge
        yield from _by_topic(state["topics"])


def _by_topic(topics: list[dict[str, Any]]) -> Iterator[Metric]:
    source = "topic", "group", "mode"
    engaged = _gauge("engaged", "1 while there is a budget. An override has no group.", *source)
    rate = _gauge("budget_records_per_second", "The budget, while there is one.", *source)
    limit = _gauge("limit_records_per_second", "What each producer may write.", "topic", "priority")
    uncontrolled = _gauge("uncontrolled_records_per_second", "Writes that obey no budget.", "topic")
    producers = _gauge("producers", "Producers that report demand.", "topic")
    reported = {field: _gauge(*names, "topic", "priority") for field, names in _REPORTED.items()}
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
            for field in _REPORTED:
                totals[field, entry["priority"]] += entry[field]
        for priority, level in topic["limits"].items():
            if level is not None:
                limit.add_metric([name, priority], level)
            for field, gauge in reported.items():
                gauge.add_metric([name, priority], totals[field, priority])
    yield from (engaged, rate, limit, uncontrolled, producers, *reported.values())
