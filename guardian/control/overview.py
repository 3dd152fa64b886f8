"""Budgets and demand as JSON-ready data, for the watcher's API, its metrics and `guardian throttle`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardian.control.demand import ProducerDemand
from guardian.wire.signals import PRIORITIES, Budget


def overview(
    budgets: Iterable[Budget], demands: Callable[[str], Sequence[ProducerDemand]]
) -> list[dict[str, Any]]:
    """One entry for each topic, by name. Rates are records a second, and None is no limit."""
    topics: defaultdict[str, list[Budget]] = defaultdict(list)
    for budget in budgets:
        topics[budget.topic].append(budget)
    return [_topic(name, topics[name], demands(name)) for name in sorted(topics)]


def _topic(name: str, budgets: list[Budget], demands: Sequence[ProducerDemand]) -> dict[str, Any]:
    # The budget in force comes first: an enforced limit, an observed one, then a lifting override.
    budgets.sort(key=lambda b: (b.rate is None, b.mode != "enforce", b.rate or 0, b.group or "", b.watcher))
    first = budgets[0]
    same_mode = [budget for budget in budgets if budget.mode == first.mode]
    limits = {
        priority: min(
            (limit for budget in same_mode if (limit := getattr(budget.limits, priority)) is not None),
            default=None,
        )
        for priority in PRIORITIES
    }
    return {
        "topic": name,
        "budget": first.rate,
        "mode": first.mode,
        "group": first.group,
        "reason": first.reason,
        "limits": limits,
        "demand": round(sum(demand.admitted + demand.refused for demand in demands), 2),
        "admitted": round(sum(demand.admitted for demand in demands), 2),
        "refused": round(sum(demand.refused for demand in demands), 2),
        "uncontrolled": max(budget.uncontrolled for budget in budgets),
        "budgets": [budget.model_dump(exclude={"version", "topic", "ttl"}) for budget in budgets],
        "producers": [
            _producer(demand, limits[demand.priority])
            for demand in sorted(demands, key=lambda d: (PRIORITIES.index(d.priority), -d.wanted, d.producer))
        ],
    }


def _producer(demand: ProducerDemand, limit: float | None) -> dict[str, Any]:
    return {
        "producer": demand.producer,
        "priority": demand.priority,
        "mode": "enforce" if demand.enforces else "observe",
        "demand": round(demand.admitted + demand.refused, 2),
        "share": None if limit is None else round(min(limit, demand.wanted), 2),
        "admitted": round(demand.admitted, 2),
        "refused": round(demand.refused, 2),
        "would_refuse": round(demand.would_refuse, 2),
        "waited": round(demand.waited, 3),
    }
