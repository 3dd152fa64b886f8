"""A load from Kafka's ProducerPerformance. It keeps no journal, so its figures come from the topic and its output."""

import re
from collections import Counter

from confluent_kafka import Message

from benchmarks.freshness import java
from benchmarks.freshness.scenarios import Scenario
from clients.java import build
from tests.java.clients import INTERCEPTOR, pairs


class JavaLoad:
    """It starts at the last of its load's steps. Unlike other loads, it waits for the budget and drops nothing."""

    def __init__(self, scenario: Scenario, index: int) -> None:
        load = scenario.loads[index]
        self.starts_at, self._rate = max(load.rate.items())
        self._priority, self._seconds = load.priority, scenario.seconds
        self._size = 101 + index  # tells its records from those of other loads
        self._jar = build.jar()

    def command(self, bootstrap: str, topic: str, throttled: bool) -> list:
        settings = {"bootstrap.servers": bootstrap} | (INTERCEPTOR if throttled else {})
        if throttled and self._priority != "normal":
            settings["guardian.priority"] = self._priority
        return java.command(
            self._jar,
            "org.apache.kafka.tools.ProducerPerformance",
            *("--topic", topic, "--record-size", self._size, "--throughput", self._rate),
            *("--num-records", int(self._rate * (self._seconds - self.starts_at))),
            *("--reporting-interval", 1000, "--command-property", *pairs(settings)),
        )

    def journal(self, records: list[Message], start: float, output: str) -> list[dict]:
        """The lines that load.py would have written. What it offers counts once its JVM has written a record."""
        written = Counter(
            int(record.timestamp()[1] / 1000 - start) for record in records if len(record) == self._size
        )
        if not written:
            raise RuntimeError(f"ProducerPerformance wrote no record:\n{output[-2000:]}")
        lines = [
            {
                "offered": self._rate if second > min(written) else written[second],
                "admitted": written[second],
                "refused": 0,
            }
            for second in range(self._seconds)
        ]
        # It prints the exception of each record that failed, and each second's longest time from send to answer.
        lines[-1]["failed"] = len(re.findall(r"^org\.apache\.kafka\S+Exception", output, re.MULTILINE))
        latencies = re.findall(r"(\d+)[.,]\d+ ms max latency", output)
        lines[-1]["longest_send"] = max(map(int, latencies), default=0) / 1000
        return lines
