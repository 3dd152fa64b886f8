"""Writes a plan's records at a rate that makes them last as long as its faults."""

import itertools
import time

from confluent_kafka import KafkaException, Producer

_TICK = 0.02
_SECONDS_PER_FAULT = 3.0  # a first guess


class Feed:
    def __init__(self, cluster, topic, plan):
        self._errors = []
        self._producer = Producer(
            cluster.settings
            | {"enable.idempotence": True, "log_level": 0, "queue.buffering.max.messages": 0}
            | {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._errors.append(error)}
        )
        self._producer.list_topics(topic, timeout=30)
        self._topic = topic
        self._plan = plan
        self._contents = plan.contents()
        self._remaining = plan.records

    def write(self, count):
        for key, value in itertools.islice(self._contents, count):
            self._producer.produce(self._topic, value, key)
            self._remaining -= 1
        self._producer.poll(0)

    def pace(self, faults_started, stop):
        """Write until `stop` is set, always keeping some records for the faults that are still to come."""
        began = last = time.monotonic()
        due = 0.0
        while not stop.wait(_TICK):
            now, fault_count = time.monotonic(), faults_started()
            seconds_per_fault = (now - began + 3 * _SECONDS_PER_FAULT) / (fault_count + 3)
            due += (
                self._remaining * (now - last) / (seconds_per_fault * (self._plan.faults - fault_count + 2))
            )
            self.write(int(due))
            due, last = due % 1, now

    def finish(self):
        self.write(self._remaining)
        if self._producer.flush(120):
            raise TimeoutError("the records were not acknowledged")
        if self._errors:
            raise KafkaException(self._errors[0])
