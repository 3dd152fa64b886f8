"""Consumer groups on real Kafka that get different verdicts, with a watcher and a throttle."""

import contextlib
import math
import threading
import time

from confluent_kafka import Consumer, TopicPartition

from guardian import Producer, Throttled
from guardian.service.config import Config
from guardian.service.service import Service

# Partitions, and records a second as a function of the time since the start.
TOPICS = {
    "orders": (6, lambda t: 180 if t < 25 else 420),
    "clicks": (8, lambda t: 260 + 30 * math.sin(t / 6) + min(260, max(0, t - 40) * 5)),
    "payments": (4, lambda t: 60 + 10 * math.sin(t / 9)),
    "shipments": (3, lambda t: 25),
    "stock": (4, lambda t: 90),
}
# Topic, members, and the records a second that they consume together. At None, the members leave.
GROUPS = {
    "billing": ("orders", 2, lambda t: 250),
    "search-indexer": ("clicks", 3, lambda t: 360),
    "ledger-export": ("payments", 1, lambda t: 500),
    "stock-sync": ("stock", 1, lambda t: 10 if 15 < t < 95 else 170),
    "delivery-mail": ("shipments", 1, lambda t: 100 if t < 60 else None),
    "fraud-scoring": ("payments", 2, lambda t: 500),
    "order-history": ("orders", 1, lambda t: 2000),
    "recommendations": ("clicks", 2, lambda t: 2000),
    "session-stats": ("clicks", 1, lambda t: 2000),
    "price-alerts": ("stock", 1, lambda t: 400),
    "warehouse": ("shipments", 1, lambda t: 200),
}
_TICK = 0.2


@contextlib.contextmanager
def running_groups(cluster):
    """Yields the watcher's URL."""
    for topic, (partitions, _) in TOPICS.items():
        cluster.create_topic(partitions, name=topic)
    rule = {"group": "billing", "topic": "orders", "max_age": 30}
    config = {"kafka": cluster.settings, "listen": "0", "interval": 2, "window": 20, "protect": [rule]}
    began, done = time.monotonic(), threading.Event()

    def ticks():
        while not done.wait(_TICK - time.monotonic() % _TICK):
            yield time.monotonic() - began

    threads = [threading.Thread(target=_produce, args=[cluster, ticks()])]
    for group, (_, members, _) in GROUPS.items():
        threads += [
            threading.Thread(target=_consume, args=[cluster, group, n, ticks()]) for n in range(members)
        ]
    with Service(Config.parse(config | {"max_age": {"search-*": 60}})) as service:
        for thread in threads:
            thread.start()
        try:
            yield service.url
        finally:
            done.set()
            for thread in threads:
                thread.join()


def _produce(cluster, ticks):
    sent = 0
    with Producer(cluster.settings | {"linger.ms": 900}) as producer:
        for now in ticks:
            for topic, (_, rate) in TOPICS.items():
                for _ in range(round(rate(now) * _TICK)):
                    sent += 1
                    with contextlib.suppress(Throttled):
                        producer.produce(topic, "{}", str(sent), max_wait=0)
            producer.poll(0)


def _consume(cluster, group, number, ticks):
    topic, members, rate = GROUPS[group]
    settings = {
        "group.id": group,
        "client.id": f"{group}-{number}",
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 1000,
        "fetch.wait.max.ms": 1000,
        "fetch.min.bytes": 2000,
        "max.partition.fetch.bytes": 2048,  # Otherwise a slow member drains one partition at a time.
    }
    with Consumer(cluster.settings | settings) as consumer:
        consumer.subscribe([topic])
        for now in ticks:
            if rate(now) is None:
                return
            if group == "ledger-export" and now > 50:
                consumer.pause([TopicPartition(topic, 2)])
            consumer.consume(round(rate(now) * _TICK / members), 0)
