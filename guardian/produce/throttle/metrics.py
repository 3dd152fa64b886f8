"""The throttle's metrics in a producing process, in prometheus-client's default registry.

They are updated once a second, not for each record. Throttles in one process share the series.
"""

from contextlib import suppress

from prometheus_client import Counter, Gauge

from guardian.produce.gevent_hub import on_main_thread
from guardian.produce.throttle.budgets import ThrottleStatus
from guardian.wire.signals import PRIORITIES, Demand

MAX_TOPICS = 1000
OTHER = "(other)"  # The label for topics past MAX_TOPICS. It cannot be a real topic's name.

_LABELS = ("topic", "priority")
DEMAND = Counter("guardian_producer_demand_records", "Records offered: admitted or refused.", _LABELS)
ADMITTED = Counter("guardian_producer_admitted_records", "Records that the throttle let through.", _LABELS)
REFUSED = Counter("guardian_producer_refused_records", "Records that the throttle refused.", _LABELS)
WOULD_REFUSE = Counter(
    "guardian_producer_would_refuse_records", "Admitted records that were over an observed budget.", _LABELS
)
WAITED = Counter("guardian_producer_waited_seconds", "Time that callers waited for the budget.", _LABELS)
BUDGET = Gauge(
    "guardian_producer_budget_records_per_second", "This process's limit; +Inf when there is none.", _LABELS
)
SIGNAL_AGE = Gauge("guardian_producer_signal_age_seconds", "Time since the last budget arrived.", ["topic"])
SIGNAL_LOST = Gauge("guardian_producer_signal_lost", "1 when the topic's budgets have expired.", ["topic"])

_topics: set[str] = set()


@on_main_thread
def record(demand: Demand, status: ThrottleStatus | None) -> None:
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
        remove_gauges(topic)
    elif label == topic:
        SIGNAL_AGE.labels(topic).set(status.age)
        SIGNAL_LOST.labels(topic).set(status.lost)
        for priority, limit in status.limits.items():
            BUDGET.labels(topic, priority).set(limit)


@on_main_thread
def remove_gauges(topic: str) -> None:
    """Remove the gauges of a topic that is no longer updated, so that they do not show stale values."""
    with suppress(KeyError):
        SIGNAL_AGE.remove(topic)
        SIGNAL_LOST.remove(topic)
        for priority in PRIORITIES:
            BUDGET.remove(topic, priority)
