"""Writes a plan's records at such a pace that they last as long as its faults."""

import itertools
import time

from confluent_kafka import KafkaException, Producer

_TICK = 0.02
_SECONDS_A_FAULT = 3.0  # a first guess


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
        self._left = plan.records

    def write(self, count):
        for key, value in itertools.islice(self._contents, count):
            self._producer.produce(self._topic, value, key)
            self._left -= 1
        self._producer.poll(0)

    def pace(self, faults_begun, over):
        """Write until `over` is set, always keeping some records for the faults that are still to come."""
        began = last = time.monotonic()
        owed = 0.0
        while not over.wait(_TICK):
            now, begun = time.monotonic(), faults_begun()
            each = (now - began + 3 * _SECONDS_A_FAULT) / (begun + 3)
            owed += self._left * (now - last) / (each * (self._plan.faults - begun + 2))
            self.write(int(owed))
            owed, last = owed % 1, now

    def finish(self):
        self.write(self._left)
        if self._producer.flush(120):
            raise TimeoutError("the records were not acknowledged")
        if self._errors:
            raise KafkaException(self._errors[0])
