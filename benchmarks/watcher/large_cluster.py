"""A large cluster: 100 topics of 20 partitions, and groups that each read five of them."""

import contextlib
import random
import threading
import time

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from benchmarks.watcher.members import Members
from tests.services.waiting import until

TOPICS = [f"topic-{index:03}" for index in range(100)]
PARTITIONS = 20
RECORDS = 300  # In each partition, of 100 bytes.


class LargeCluster:
    def __init__(self, cluster):
        self.cluster = cluster
        self.offsets = {}  # By group, topic and partition. They are random, so that groups share few reads.
        self.end = 0
        self._members = Members(cluster.bootstrap)
        self._random = random.Random(1)
        self._producer = Producer(cluster.settings | {"linger.ms": 50, "queue.buffering.max.messages": 0})
        for created in cluster.admin.create_topics([NewTopic(name, PARTITIONS) for name in TOPICS]).values():
            created.result()
        ends = {TopicPartition(topic, n): OffsetSpec.latest() for topic in TOPICS for n in range(PARTITIONS)}

        def has_leaders():
            cluster.admin.list_topics(timeout=30)  # Refreshes the client's cached metadata.
            return not any(end.exception() for end in cluster.admin.list_offsets(ends).values())

        until(has_leaders, 300, interval=1)
        self._producer.list_topics(timeout=30)
        for _ in range(3):
            self.write(RECORDS // 3)

    @property
    def lag(self):
        return sum(self.end - offset for offsets in self.offsets.values() for offset in offsets.values())

    def write(self, records):
        value = self._random.randbytes(100)
        for topic in TOPICS:
            for partition in range(PARTITIONS):
                for _ in range(records):
                    self._producer.produce(topic, value, partition=partition)
        assert not self._producer.flush(120)
        self.end += records

    def grow_to(self, groups):
        names = [f"group-{index:04}" for index in range(len(self.offsets), groups)]
        for name in names:
            partitions = [(topic, n) for topic in self._random.sample(TOPICS, 5) for n in range(PARTITIONS)]
            self.offsets[name] = {tp: self._random.randrange(RECORDS) for tp in partitions}
        self._commit(names)

    @contextlib.contextmanager
    def advancing(self, period=10):
        """Advance every log and every commit once a period, so that the watcher can reuse nothing it has read."""
        done = threading.Event()

        def move():
            names = list(self.offsets)
            while not done.is_set():
                self.write(2)
                for tenth in range(10):
                    began = time.monotonic()
                    for name in names[tenth::10]:
                        self.offsets[name] = {tp: at + 2 for tp, at in self.offsets[name].items()}
                    self._commit(names[tenth::10])
                    done.wait(began + period / 10 - time.monotonic())

        thread = threading.Thread(target=move)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def join(self):
        """Give every group a member, so that each has to be described too."""
        for name, offsets in self.offsets.items():
            self._members.join(name, offsets)

    def _commit(self, names):
        for name in names:
            self._members.commit(name, self.offsets[name])
