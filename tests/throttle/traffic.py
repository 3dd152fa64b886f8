"""Threads that act as a watcher, a producer or a consumer on a real cluster, until the test ends."""

import contextlib
import threading
import time

from confluent_kafka import Consumer, Producer

from guardian.produce.throttle.throttle import Throttled
from guardian.wire.signals import Budget, PriorityLimits


@contextlib.contextmanager
def repeating(action, every):
    stop = threading.Event()

    def loop():
        while not stop.is_set():
            action()
            stop.wait(every)

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def budget(topic, normal=0, **fields):
    fields = {"watcher": "test", "limits": PriorityLimits(normal=normal, low=0)} | fields
    return Budget(version=1, topic=topic, **fields)


@contextlib.contextmanager
def publishing(settings, topics, *values, skew=0):
    """Repeat budgets, or any bytes, as a watcher whose clock is off by `skew` seconds."""
    producer = Producer(settings)

    def publish():
        for value in values:
            encoded = value.encode() if isinstance(value, Budget) else value
            producer.produce(topics.budgets, encoded, partition=0, timestamp=int((time.time() + skew) * 1000))
        producer.flush(30)

    with repeating(publish, 0.1):
        yield


def refuses(throttle, topic, priority="normal"):
    try:
        throttle.admit(topic, priority, 0)
    except Throttled:
        return True
    return False


class Pace:
    """How many records are due, at a rate that the test may change. It does not catch up after a stall."""

    def __init__(self, rate):
        self.rate, self._at, self._due = rate, time.monotonic(), 0.0

    def due(self):
        now = time.monotonic()
        count, self._due = divmod(self._due + min(now - self._at, 0.5) * self.rate, 1)
        self._at = now
        return int(count)


@contextlib.contextmanager
def offering(settings, throttle, topic, rate, priority="normal"):
    producer, pace = Producer(settings | {"sticky.partitioning.linger.ms": 0, "linger.ms": 100}), Pace(rate)

    def offer():
        for _ in range(pace.due()):
            if throttle is None or not refuses(throttle, topic, priority):
                producer.produce(topic, b"x")
        producer.poll(0)

    with repeating(offer, 0.02):
        yield pace
    producer.flush(1)


@contextlib.contextmanager
def draining(settings, group, topic, rate):
    """A plain consumer that handles `rate` records a second."""
    plain = {"group.id": group, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 500}
    pace = Pace(rate)
    with Consumer(settings | plain | {"fetch.wait.max.ms": 50, "log_level": 0}) as consumer:
        consumer.subscribe([topic])
        with repeating(lambda: consumer.consume(pace.due(), 0), 0.02):
            yield pace
