"""Budgets and demand as JSON-ready data, for the watcher's API, its metrics and `guardian throttle`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardian.control.demand import ProducerDemand
from guardian.wire.signals import PRIORITIES, Budget


def overview(
    budgets: Iterable[Budget], claims: Callable[[str], Sequence[ProducerDemand]]
) -> list[dict[str, Any]]:
    """One entry for each topic, by name. Rates are records a second, and None is no limit."""
    topics: defaultdict[str, list[Budget]] = defaultdict(list)
    for budget in budgets:
        topics[budget.topic].append(budget)
    return [_topic(name, topics[name], claims(name)) for name in sorted(topics)]


def _topic(name: str, budgets: list[Budget], claims: Sequence[ProducerDemand]) -> dict[str, Any]:
    # The one that holds comes first: an enforced limit, an observed one, then a lifting override.
    budgets.sort(key=lambda b: (b.rate is None, b.mode != "enforce", b.rate or 0, b.group or "", b.watcher))
    first = budgets[0]
    holding = [budget for budget in budgets if budget.mode == first.mode]
    limits = {
        priority: min(
            (limit for budget in holding if (limit := getattr(budget.limits, priority)) is not None),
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
        "demand": round(sum(claim.admitted + claim.refused for claim in claims), 2),
        "admitted": round(sum(claim.admitted for claim in claims), 2),
        "refused": round(sum(claim.refused for claim in claims), 2),
        "uncontrolled": max(budget.uncontrolled for budget in budgets),
        "budgets": [budget.model_dump(exclude={"version", "topic", "ttl"}) for budget in budgets],
        "producers": [
            _producer(claim, limits[claim.priority])
            for claim in sorted(claims, key=lambda c: (PRIORITIES.index(c.priority), -c.wanted, c.producer))
        ],
    }


def _producer(claim: ProducerDemand, limit: float | None) -> dict[str, Any]:
    return {
        "producer": claim.producer,
        "priority": claim.priority,
        "mode": "enforce" if claim.enforces else "observe",
        "demand": round(claim.admitted + claim.refused, 2),
        "share": None if limit is None else round(min(limit, claim.wanted), 2),
        "admitted": round(claim.admitted, 2),
        "refused": round(claim.refused, 2),
        "would_refuse": round(claim.would_refuse, 2),
        "waited": round(claim.waited, 3),
    }
