"""A second, small topic, which is deleted and made again.

A stale offset skips records only if the new topic has already grown past it, which a large topic would not
do in time. And a deletion excuses unread records, which would hide losses in the main topic.
"""

import threading

from tests.campaign import topics
from tests.campaign.writer import Writer

PARTITIONS = 6
_KEYS = 5  # in each partition
_GROWTH = 20  # records in each partition
_FIRST_NUMBER = 100_000_000  # above the main topic's


class RecreatedTopic:
    def __init__(self, cluster):
        self.topic = cluster.unique("recreated")
        self._cluster = cluster
        self._generation = 0
        self._deleted = []
        self._lock = threading.Lock()  # So that nothing is written while the topic is gone.
        self._create(_GROWTH)

    def keep_busy(self):
        """Give each partition's owner progress to commit, and a call that a stop or rebalance must wait for."""
        with self._lock:
            self._write(["plain"] * _KEYS + ["lingering"])

    def write_healthy(self):
        with self._lock:
            self._write(["plain"])

    def recreate(self, *, shorter):
        with self._lock:
            self._deleted += [record._replace(deleted=True) for record in self._writer.flush()]
            topics.delete(self._cluster, self.topic)
            self._create(self._length // 2 if shorter else self._length + _GROWTH)

    def flush(self):
        return self._deleted + self._writer.flush()

    def _create(self, length):
        topics.create(self._cluster, self.topic, PARTITIONS)
        topics.wait_until_empty(self._cluster, self.topic, PARTITIONS)
        self._generation += 1
        label = f"recreated-{self._generation}"
        self._writer = Writer(self._cluster, self.topic, label, _FIRST_NUMBER + len(self._deleted))
        self._length = 0
        self._write(["plain"] * length)

    def _write(self, behaviours):
        for partition in range(PARTITIONS):
            numbered = enumerate(behaviours, self._length)
            self._writer.write(((f"{partition}.{at % _KEYS}", each) for at, each in numbered), partition)
        self._length += len(behaviours)
        self._writer.flush()
