"""Limits a consumer to the scenario's capacity with token buckets, and records the ages of what it handles."""

import os
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.freshness.scenarios import Scenario, rate_at
from benchmarks.freshness.series import Journal

TICK = 0.05
# Ten fetches a second, not one for each write, to reduce load on the broker that the runs share.
FETCH_SETTINGS = {"fetch.min.bytes": 100_000, "fetch.wait.max.ms": 100}
_BURST_SECONDS = 0.2  # seconds of capacity that can be saved, so that a late tick loses none


class Capacity:
    def __init__(self) -> None:
        self.name = os.environ["FRESHNESS_NAME"]  # of the topic and the group
        self._folder = Path(os.environ["FRESHNESS_FOLDER"])
        self.scenario = Scenario.read(self._folder)
        self.journal = Journal(self._folder, f"consumer-{os.getpid()}")
        self._tokens: dict[int, float] = defaultdict(float)
        self._members = self.scenario.consumers
        self._last_tick = time.monotonic()
        self._second, self._handled, self._max_age = -1, 0, 0.0

    def bucket(self, partition: int) -> int:
        """The token bucket that a partition's records draw from."""
        return partition if self.scenario.by_partition else 0

    def take(self, bucket: int, value: bytes) -> bool:
        """Handle a record, if there is capacity for it now."""
        if self._tokens[bucket] < 1:
            return False
        self._tokens[bucket] -= 1
        self._handled += 1
        self._max_age = max(self._max_age, time.time() - float(value))
        return True

    def tick(self) -> None:
        now, at = time.monotonic(), self.journal.now()
        rate = rate_at(self.scenario.capacity, at) / self._members
        for bucket, tokens in self._tokens.items():
            self._tokens[bucket] = min(tokens + rate * (now - self._last_tick), 1 + rate * _BURST_SECONDS)
        self._last_tick = now
        if at >= self._second + 1:
            self.flush()
            self._second = int(at)
            self._members = int((self._folder / "members").read_text())

    def flush(self) -> None:
        if self._handled:
            self.journal.write(second=max(self._second, 0), handled=self._handled, age=self._max_age)
        self._handled, self._max_age = 0, 0.0
