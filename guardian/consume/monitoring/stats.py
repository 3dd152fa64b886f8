"""What one handler has done so far. Plain numbers, since they change with every record."""

import math
import time
from bisect import bisect_left

from confluent_kafka import Message

AGE_BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 30.0, 60.0, 300.0, 1800.0, 3600.0, 86400.0)
_SAMPLE_INTERVAL = 0.001


class HandlerStats:
    def __init__(self) -> None:
        self.handled = 0
        self.failed = 0  # This counts calls, and the others count records.
        self.deferred = 0
        self.dead_lettered = 0
        self.expired = 0
        self.lost = 0
        self.pauses = 0
        self.worked = 0.0
        self.waited = 0.0
        self.ages = [0] * (len(AGE_BUCKETS) + 1)
        self.age_sum = 0.0
        # Records that start within a millisecond count as being as old as the first, and as waiting as long.
        self.next_sample = -math.inf
        self.started = 0  # Since the last sample.
        self._age: float | None = None
        self._wait = 0.0

    def sample(self, message: Message, waiting_since: float, now: float) -> None:
        self.flush()
        written = message.timestamp()[1]
        self._age = max(0.0, time.time() - written / 1000) if written >= 0 else None
        self._wait = now - waiting_since
        self.next_sample = now + _SAMPLE_INTERVAL

    def flush(self) -> None:
        """Bring `waited` and the ages up to date."""
        self.waited += self._wait * self.started
        if self._age is not None:
            self.ages[bisect_left(AGE_BUCKETS, self._age)] += self.started
            self.age_sum += self._age * self.started
        self.started = 0
