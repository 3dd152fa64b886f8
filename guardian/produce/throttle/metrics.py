"""The throttle's metrics in a producing process, in prometheus-client's default registry.

They are updated once a second, off the path of a record. Throttles in one process share the series.
"""

from contextlib import suppress

from prometheus_client import Counter, Gauge

from guardian.produce.throttle.budgets import Status
from guardian.wire.signals import PRIORITIES, Demand

MAX_TOPICS = 1000
OTHER = "(other)"  # Not a legal name for a topic.

_LANE = ("topic", "priority")
DEMAND = Counter("guardian_producer_demand_records", "Records offered: admitted or refused.", _LANE)
ADMITTED = Counter("guardian_producer_admitted_records", "Records that the throttle let through.", _LANE)
REFUSED = Counter("guardian_producer_refused_records", "Records that the throttle refused.", _LANE)
WOULD_REFUSE = Counter(
    "guardian_producer_would_refuse_records", "Admitted records that were over an observed budget.", _LANE
)
WAITED = Counter("guardian_producer_waited_seconds", "Time that callers waited for the budget.", _LANE)
BUDGET = Gauge(
    "guardian_producer_budget_records_per_second", "This process's limit; +Inf when there is none.", _LANE
)
SIGNAL_AGE = Gauge("guardian_producer_signal_age_seconds", "Time since a budget last came.", ["topic"])
SIGNAL_LOST = Gauge("guardian_producer_signal_lost", "1 when the topic's budgets have expired.", ["topic"])

_topics: set[str] = set()


def record(demand: Demand, status: Status | None) -> None:
    topic = demand.topic
    if len(_topics) < MAX_TOPICS:
        _topics.add(topic)
    label = topic if topic in _topics else OTHER
    for priority, counts in demand.priorities.items():
        DEMAND.labels(label, priority).inc(counts.admitted + counts.refused)
        ADMITTED.labels(label, priority).inc(counts.admitted)
        REFUSED.labels(label, priority).inc(counts.refused)
        WOULD_REFUSE.labels(label, priority).inc(counts.would_refuse)
        WAITED.labels(label, priority).inc(counts.waited)
    if status is None:
        forget(topic)
    elif label == topic:
        SIGNAL_AGE.labels(topic).set(status.age)
        SIGNAL_LOST.labels(topic).set(status.lost)
        for priority, limit in status.limits.items():
            BUDGET.labels(topic, priority).set(limit)


def forget(topic: str) -> None:
    """Drop a topic's gauges, which nothing keeps current any more."""
    with suppress(KeyError):
        SIGNAL_AGE.remove(topic)
        SIGNAL_LOST.remove(topic)
        for priority in PRIORITIES:
            BUDGET.remove(topic, priority)
