"""Publishes fixed budgets on real signal topics, as a watcher would."""

import contextlib
import math
import threading

from confluent_kafka import Producer

from guardian.wire.signals import Budget, Demand, PriorityLimits, SignalTopics
from tests.services.waiting import until


class BudgetPublisher:
    def __init__(self, cluster):
        self.cluster = cluster
        self.prefix = cluster.unique("signals")
        self.topics = SignalTopics.with_prefix(self.prefix)
        self.limits = {}
        cluster.create_topic(name=self.topics.budgets)
        cluster.create_topic(name=self.topics.demand)

    def set(self, topic, throttle=None, **limits):
        """Start publishing these limits for each priority, and wait until `throttle` has them."""
        self.limits[topic] = limits
        wanted = dict.fromkeys(["critical", "normal", "low"], math.inf) | limits
        if throttle:
            until(lambda: (status := throttle.status(topic)) and status.limits == wanted)

    def demand(self, topic):
        reports = [Demand.decode(record.value()) for record in self.cluster.read(self.topics.demand)]
        return [report for report in reports if report.topic == topic]

    def admitted(self, topic):
        return sum(counts.admitted for report in self.demand(topic) for counts in report.priorities.values())

    def publish_until(self, stop):
        with Producer(self.cluster.settings) as producer:
            while not stop.wait(0.1):
                for topic, limits in list(self.limits.items()):
                    budget = Budget(
                        version=1, topic=topic, watcher="test", limits=PriorityLimits(**limits), ttl=60
                    )
                    producer.produce(self.topics.budgets, budget.encode())
                producer.poll(0)


@contextlib.contextmanager
def publishing(cluster):
    budgets, stop = BudgetPublisher(cluster), threading.Event()
    thread = threading.Thread(target=budgets.publish_until, args=[stop])
    thread.start()
    try:
        yield budgets
    finally:
        stop.set()
        thread.join()
