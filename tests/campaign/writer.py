"""Writes numbered records to a topic, and keeps what Kafka acknowledged, since the topic may be deleted."""

import itertools
import threading

from confluent_kafka import KafkaException, Producer

from tests.campaign.checker import WrittenRecord
from tests.campaign.plan import ALWAYS_FAILING

_SETTINGS = {"enable.idempotence": True, "log_level": 0, "queue.buffering.max.messages": 0}


class Writer:
    def __init__(self, cluster, topic, label, first_number):
        """`label` tells this topic from others of the same name."""
        self._producer = Producer(cluster.settings | _SETTINGS | {"on_delivery": self._on_delivery})
        self._producer.list_topics(topic, timeout=30)
        self._topic = topic
        self._label = label
        self._numbers = itertools.count(first_number)
        self._lock = threading.Lock()
        self._errors = []
        self._written = []

    def write(self, contents, partition=-1):
        """Write (key, behaviour) pairs in a row. A key of None stands for one that no other record has."""
        with self._lock:
            for (key, behaviour), number in zip(contents, self._numbers, strict=False):
                self._producer.produce(self._topic, f"{number} {behaviour}", key or f"#{number}", partition)
            self._producer.poll(0)

    def flush(self):
        """Return every record so far, once all are acknowledged."""
        with self._lock:
            if self._producer.flush(120):
                raise TimeoutError("the records were not acknowledged")
            if self._errors:
                raise KafkaException(self._errors[0])
            return list(self._written)

    def _on_delivery(self, error, message):
        if error:
            self._errors.append(error)
            return
        number, behaviour = message.value().decode().split()
        position = f"{self._label}[{message.partition()}]@{message.offset()}"
        self._written.append(
            WrittenRecord(int(number), self._label, message.key(), position, behaviour in ALWAYS_FAILING)
        )
