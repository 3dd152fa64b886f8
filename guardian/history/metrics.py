"""The history's own metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from guardian.history.history import History


class HistoryCollector(Collector):
    def __init__(self, history: History) -> None:
        self._history = history

    def collect(self) -> Iterator[Metric]:
        status = self._history.status()
        dropped = sum(recorder.dropped for recorder in self._history.recorders.values())
        yield GaugeMetricFamily(
            "guardian_history_ok", "0 while the history file cannot be used.", status["problem"] is None
        )
        yield GaugeMetricFamily("guardian_history_bytes", "The history's size on disk.", status["bytes"])
        yield CounterMetricFamily("guardian_history_dropped", "Samples left out of the history.", dropped)
