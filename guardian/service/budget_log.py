"""Logs when a budget starts, ends or changes by much."""

from collections.abc import Mapping

from guardian.history.budget_changes import far_apart
from guardian.service.cluster_log import ClusterLog
from guardian.text import printable
from guardian.wire.signals import Budget

MIN_INTERVAL = 5.0  # Between two lines about changes of one budget.

_Key = tuple[str | None, str]  # Group and topic.


class BudgetLog:
    def __init__(self, cluster: str | None = None) -> None:
        self._log = ClusterLog("guardian.throttle", cluster)
        self._logged: dict[_Key, tuple[float, float]] = {}  # The rate and time of each limit's last line.

    def update(self, budgets: Mapping[_Key, Budget], now: float) -> None:
        for key in self._logged.keys() - budgets.keys():
            del self._logged[key]
            self._write(key, "no longer published" if key[0] else "the override has ended")
        for key, budget in budgets.items():
            rate, last = budget.rate, self._logged.get(key)
            if rate is None:
                if self._logged.pop(key, None):
                    self._write(key, f"no limit, as {budget.reason}")
            elif last is None or (now - last[1] >= MIN_INTERVAL and far_apart(rate, last[0])):
                self._logged[key] = rate, now
                before = f", from {last[0]:,.0f}/s" if last else ""
                self._write(key, f"{rate:,.0f}/s ({budget.mode}){before}, as {budget.reason}")

    def _write(self, key: _Key, text: str) -> None:
        group, topic = key
        source = f" for group {group}" if group else ""
        self._log.info("%s", printable(f"Budget of {topic}{source}: {text}."))
