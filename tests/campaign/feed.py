"""Writes a plan's records at a rate that makes them last as long as its faults."""

import itertools
import time

from tests.campaign.plan import HOT_KEYS, KEYS, PARTITIONS
from tests.campaign.writer import Writer

_TICK = 0.02
_SECONDS_PER_FAULT = 3.0  # a first guess
_LARGEST_BURST = 800


class Feed:
    def __init__(self, cluster, plan):
        self.topic = cluster.create_topic(PARTITIONS)
        self._writer = Writer(cluster, self.topic, "main", 0)
        self._plan = plan
        self._contents = plan.contents()
        self._remaining = plan.records

    def write(self, count):
        self._writer.write(itertools.islice(self._contents, count))
        self._remaining = max(0, self._remaining - count)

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
        self.write(self._remaining)

    def write_burst(self, step):
        """Bad records in a row: with new keys on one partition, or with the usual keys on all."""
        count = int(_LARGEST_BURST * step.size)
        if step.choice % 2:
            self._writer.write([(None, "poison")] * count, step.choice // 2 % PARTITIONS)
        else:
            self._writer.write((str(key), "poison") for key in range(HOT_KEYS, KEYS)[:count])

    def write_healthy(self):
        """One for each partition, with a new key. Without others' successes a consumer rightly holds bad records."""
        for partition in range(PARTITIONS):
            self._writer.write([(None, "plain")], partition)

    def flush(self):
        return self._writer.flush()
