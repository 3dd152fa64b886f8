"""The readings of `guardian watch` and `guardian lag` under known loads, beside what really happened."""

import json
import math
import threading
import time
from bisect import bisect_right
from dataclasses import dataclass, field

from confluent_kafka import Consumer, Producer, TopicPartition

from guardian.service.watcher_client import WatcherClient
from tests.services import kafka, processes
from tests.services.command import PROGRAM
from tests.services.ports import free_port

SECONDS = 105
FORECAST_AT = 30


@dataclass
class Load:
    """A plain producer and a plain consumer at fixed rates, which record when each record is written and handled."""

    name: str
    produce: int
    drain: int
    forecast: str
    commit_interval: int = 1
    partitions: int = 4
    record_size: int = 100
    backlog: int = 0
    max_age: int | None = None
    config: dict = field(default_factory=dict)

    def run(self, cluster, done):
        topic = cluster.create_topic(self.partitions, self.config, name=self.name)
        cluster.commit(self.name, topic, dict.fromkeys(range(self.partitions), 0))
        self.written = [[] for _ in range(self.partitions)]
        self.handled = [[] for _ in range(self.partitions)]
        self.lost_at = None
        producer = Producer(cluster.settings | {"linger.ms": 50, "enable.idempotence": True})
        producer.list_topics(topic, timeout=30)
        settings = {
            "group.id": self.name,
            "auto.commit.interval.ms": self.commit_interval * 1000,
            "fetch.wait.max.ms": 50,
        }
        with Consumer(cluster.settings | settings | {"log_level": 0}) as consumer:
            consumer.subscribe([topic])
            self.began, sent, consumed, checked = time.time(), 0, 0, 0
            while not done.wait(0.02):
                now = time.time()
                while sent < self.backlog + self.produce * (now - self.began):
                    partition = sent % self.partitions
                    producer.produce(
                        topic, bytes(self.record_size), partition=partition, timestamp=int(now * 1000)
                    )
                    self.written[partition].append(now)
                    sent += 1
                producer.poll(0)
                due = int(self.drain * (now - self.began)) - consumed
                consumed += due
                for record in consumer.consume(due, 0) if due else ():
                    if not record.error():
                        self.handled[record.partition()].append(now)
                if self.config and not self.lost_at and now > checked + 0.5:
                    checked = now
                    if consumer.get_watermark_offsets(TopicPartition(topic, 0), 10)[0] > len(self.handled[0]):
                        self.lost_at = now
        producer.flush(10)

    def lag_and_age(self, at):
        """The true lag and age."""
        lag, age = 0, 0
        for written, handled in zip(self.written, self.handled, strict=True):
            first, end = bisect_right(handled, at), bisect_right(written, at)
            lag += end - first
            age = max(age, at - written[first] if first < end else 0)
        return lag, age

    def event_time(self):
        """When the forecast event happened, or None."""
        if self.forecast == "time_to_loss":
            return self.lost_at
        for tenth in range(FORECAST_AT * 10, SECONDS * 10):
            lag, age = self.lag_and_age(at := self.began + tenth / 10)
            if age >= self.max_age if self.max_age else lag < self.produce / 5:
                return at
        return None


BY_TIME = {"retention.ms": 45_000, "segment.ms": 1000}
BY_SIZE = {"retention.bytes": 16 * 2**20, "segment.bytes": 2**20}
LOADS = [
    Load("overload", 1000, 500, "time_to_max_age", max_age=45),
    Load("overload-5s-commits", 1000, 500, "time_to_max_age", commit_interval=5, max_age=45),
    Load("recovery", 500, 1000, "time_to_drain", backlog=45_000),
    Load("retention-by-time", 200, 100, "time_to_loss", partitions=1, config=BY_TIME),
    Load("retention-by-size", 400, 200, "time_to_loss", partitions=1, record_size=1000, config=BY_SIZE),
]


def observe(cluster):
    """Run the loads side by side. Returns the service's reports, and the groups of three `guardian lag`."""
    done, port = threading.Event(), free_port()
    threads = [threading.Thread(target=load.run, args=(cluster, done)) for load in LOADS]
    limits = {load.name: load.max_age for load in LOADS if load.max_age}
    reports, lag_readings = {}, []

    def run_lag():
        for _ in range(3):
            done.wait(10)
            lag_readings.extend(
                json.loads(processes.run([PROGRAM, "lag", "-b", cluster.bootstrap, "--json"]).stdout)[
                    "groups"
                ]
            )

    threads.append(threading.Thread(target=run_lag))
    with processes.scratch() as folder:
        config = folder / "guardian.yaml"
        config.write_text(json.dumps({"kafka": cluster.settings, "listen": port, "max_age": limits}))
        with processes.spawn([PROGRAM, "watch", "-c", config]) as watcher:
            watcher.wait_for_output("reading")
            for thread in threads:
                thread.start()
            try:
                for _ in range(SECONDS):
                    time.sleep(1)
                    report = WatcherClient(f"127.0.0.1:{port}").report()
                    reports[report.time] = {group.group: group for group in report.groups}
            finally:
                done.set()
                for thread in threads:
                    thread.join()
    return reports, lag_readings


def row(load, reports, lag_readings):
    event = load.event_time()
    if event is None:
        return [load.name, "MISSED: the forecast event did not happen within the run"]
    seen = {
        at: groups[load.name] for at, groups in reports.items() if load.began + FORECAST_AT <= at < event - 3
    }
    (at, first), until = next(iter(seen.items())), max(seen)
    growth = (load.lag_and_age(until)[0] - load.lag_and_age(at)[0]) / (until - at)

    def worst(pairs):  # A missing reading counts as an infinite error.
        return max(math.inf if reading is None else abs(reading - truth) for reading, truth in pairs)

    watch_error = worst((group.growth, growth) for group in seen.values()) / abs(growth)
    lag_error = worst(
        (group["growth"], growth) for group in lag_readings if group["group"] == load.name
    ) / abs(growth)
    age = worst((group.age, load.lag_and_age(when)[1]) for when, group in seen.items())
    forecast = getattr(first, load.forecast) or math.inf
    forecast_error = forecast / (event - at) - 1
    return [
        f"{load.name}: {load.produce}/s in, {load.drain}/s out",
        f"{watch_error:.1%}",
        f"{lag_error:.1%}",
        f"{age:.1f} s of {load.commit_interval + 1} s",
        f"{load.forecast} {forecast:.0f} s",
        f"{event - at:.0f} s ({forecast_error:+.0%})",
        ", ".join(sorted({group.verdict.label for group in seen.values()})),
        "met"
        if max(watch_error, lag_error) <= 0.05
        and age <= load.commit_interval + 1
        and abs(forecast_error) <= 0.15
        else "MISSED",
    ]


def main():
    with kafka.start() as cluster:
        reports, lag_readings = observe(cluster)
    print("Largest errors from 30 s into each load until the forecast event\n")
    print("| Load | Growth, `watch` | Growth, `lag` | Age | Forecast at 30 s | Happened after | Verdicts | |")
    print("|---" * 8 + "|")
    for load in LOADS:
        print(f"| {' | '.join(row(load, reports, lag_readings))} |")
    print("\nTargets: growth within 5%, age within the commit interval and a second, forecasts within 15%.")


if __name__ == "__main__":
    main()
