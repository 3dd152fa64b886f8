"""One run of one contestant on one workload: starts it, checks what it handled, and takes its figures."""

import contextlib
import functools
import json
import statistics
import subprocess
import time
from array import array
from bisect import bisect_left
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.consumer.backlogs import KEY_SIZE, VALUE_SIZE, Backlog
from benchmarks.consumer.contestants import ROOT, Contestant
from benchmarks.consumer.services import Services
from benchmarks.consumer.workloads import Workload
from tests.services import processes

Figures = dict[str, float]

_TIMEOUT = 60
_LIVE_RATE = 200
_IDLE_SECONDS = 2.0
_WARM_UP_RECORDS = 8  # of a live workload: once they are handled, the consumer is ready


class RunFailed(Exception):
    """The contestant crashed, or did not handle what it was given."""


class Sample(NamedTuple):
    time: float
    handled: float
    cpu: float


class ConsumerProcess:
    """A contestant's process, read through the files that programs/probe.py describes."""

    def __init__(self, stack: contextlib.ExitStack, command: list[Any], setup: dict[str, Any]) -> None:
        self._folder = stack.enter_context(processes.scratch())
        (self._folder / "progress").touch()
        env = {f"CONTESTANT_{name.upper()}": json.dumps(value) for name, value in setup.items()}
        self.process = stack.enter_context(
            processes.spawn(command, env=env | {"PYTHONPATH": ROOT}, cwd=self._folder, stdin=subprocess.PIPE)
        )
        self.samples = [Sample(time.monotonic(), 0, 0)]
        self.peak_megabytes = 0.0
        self._progress = stack.enter_context((self._folder / "progress").open())

    def refresh(self) -> Sample:
        """Read its new samples, and return the latest."""
        if self.process.poll() is not None:
            raise RunFailed(f"it ended with status {self.process.returncode}:\n{self.process.output[-3000:]}")
        resident = psutil.Process(self.process.pid).memory_info().rss
        self.peak_megabytes = max(self.peak_megabytes, resident / 1e6)
        self.samples += [Sample(*map(float, line.split())) for line in self._progress.readlines()]
        return self.samples[-1]

    def stop(self) -> tuple["array[int]", dict[str, Any]]:
        """Return the numbers of the records that it handled, in order, and its extra figures."""
        self.process.stdin.close()
        self.process.wait(_TIMEOUT)
        numbers = array("I", (self._folder / "numbers").read_bytes())
        return numbers, json.loads((self._folder / "extras").read_text())

    def reached(self, fraction: float) -> Sample:
        """The first sample by which it had handled this fraction of its records, and at least one."""
        count = max(1, fraction * self.samples[-1].handled)
        return self.samples[bisect_left(self.samples, count, key=lambda sample: sample.handled)]


def run(
    services: Services, workload: Workload, backlog: Backlog, contestant: Contestant, command: list[Any]
) -> Figures:
    setup = _prepare(services, workload, backlog, contestant)
    with contextlib.ExitStack() as stack:
        consumers = [ConsumerProcess(stack, command, setup) for _ in range(workload.processes)]
        if workload.outputs:
            reading = stack.enter_context(ThreadPoolExecutor(1))
            read = functools.partial(_read_outputs, services.cluster, setup["output_topic"], backlog)
            outputs = reading.submit(read) if workload.live else None
        if workload.live:
            sent_at, idle_cpu = _send_live(services.cluster, setup["topic"], backlog, consumers[0])
        _wait_until_handled(consumers, backlog.records)
        if workload.outputs:
            committed_at = outputs.result() if outputs else read()
        if workload.max_in_flight:
            time.sleep(0.3)  # for the client's last statistics
        handled, extras = zip(*(consumer.stop() for consumer in consumers), strict=True)

    _check(handled, backlog, contestant.ordered)
    if workload.handler == "postgres" and (rows := services.count_orders()) != backlog.records:
        raise RunFailed(f"the table has {rows:,} of {backlog.records:,} orders")

    figures = {"memory": max(consumer.peak_megabytes for consumer in consumers)}
    if workload.live:
        times = committed_at.items() if workload.outputs else zip(handled[0], extras[0]["times"], strict=True)
        delays = [at - sent_at[number] for number, at in times if number >= _WARM_UP_RECORDS]
        percentiles = statistics.quantiles(delays, n=100)
        return figures | {"p50": percentiles[49] * 1000, "p99": percentiles[98] * 1000, "idle": idle_cpu}
    if workload.max_in_flight:
        figures["fetched"] = extras[0]["fetched_bytes"] / (backlog.records * (KEY_SIZE + VALUE_SIZE))
    if backlog.keys == "zipf":  # at best, the most frequent key's records run one after another with no gap
        most_frequent = max(Counter(backlog.key_numbers()).values())
        figures["key_order_limit"] = backlog.records / (most_frequent * workload.sleep)
    return figures | _speed(consumers, *((0, 1) if workload.timed_to_end else contestant.timed))


def _prepare(
    services: Services, workload: Workload, backlog: Backlog, contestant: Contestant
) -> dict[str, Any]:
    """Get the services ready, and return what the contestant's program needs to know."""
    cluster = services.cluster
    setup = {
        "bootstrap": cluster.bootstrap,
        "group": cluster.unique(),
        "records": backlog.records,
        "partitions": backlog.partitions,
        "variant": contestant.variant,
    }
    for name in (
        "handler",
        "sleep",
        "concurrency",
        "batch",
        "max_in_flight",
        "live",
        "tracing",
        "outputs",
        "exactly_once",
    ):
        setup[name] = getattr(workload, name)
    if contestant.program == "from_memory.py":
        setup["values_file"] = str(services.values_file(backlog))
    elif workload.live:
        setup["topic"] = cluster.create_topic(backlog.partitions)
    else:
        setup["topic"] = services.topic(backlog)
    if workload.outputs:
        setup["output_topic"] = cluster.create_topic(backlog.partitions)
    if workload.handler == "postgres":
        services.reset_orders()
        setup["database_url"] = services.database_url
    if workload.handler == "http":
        setup["http_port"] = services.http_port
    return setup


def _wait_until_handled(consumers: list[ConsumerProcess], count: int) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while (handled := sum(consumer.refresh().handled for consumer in consumers)) < count:
        if time.monotonic() > deadline:
            output = consumers[0].process.output[-3000:]
            raise RunFailed(f"it handled {handled:,.0f} of {count:,} records in {_TIMEOUT} s:\n{output}")
        time.sleep(0.1)


def _send_live(
    cluster: Any, topic: str, backlog: Backlog, consumer: ConsumerProcess
) -> tuple[list[float], float]:
    """Return when each record was produced, and the share of a core that the consumer used while idle."""
    records = list(backlog.contents())
    producer = Producer(cluster.settings | {"linger.ms": 0, "socket.nagle.disable": True})
    producer.list_topics(topic, timeout=30)
    for record in records[:_WARM_UP_RECORDS]:
        producer.produce(topic, **record)
    _wait_until_handled([consumer], _WARM_UP_RECORDS)
    before = consumer.refresh()
    time.sleep(_IDLE_SECONDS)
    after = consumer.refresh()
    sent_at, began = [0.0] * _WARM_UP_RECORDS, time.monotonic()
    for index, record in enumerate(records[_WARM_UP_RECORDS:]):
        time.sleep(max(0, began + index / _LIVE_RATE - time.monotonic()))
        sent_at.append(time.monotonic())
        producer.produce(topic, **record)
    producer.flush(30)
    return sent_at, (after.cpu - before.cpu) / (after.time - before.time)


def _read_outputs(cluster: Any, topic: str, backlog: Backlog) -> dict[int, float]:
    """When a `read_committed` reader got each record's output."""
    times: dict[int, float] = {}
    with Consumer(cluster.settings | {"group.id": topic, "fetch.queue.backoff.ms": 10}) as reader:
        reader.assign([TopicPartition(topic, number, 0) for number in range(backlog.partitions)])
        while len(times) < backlog.records:
            if (output := reader.poll(_TIMEOUT)) is None:
                raise RunFailed(f"{len(times):,} of {backlog.records:,} outputs were committed")
            times[array("I", output.value()[:4])[0]] = time.monotonic()
    return times


def _check(handled: tuple["array[int]", ...], backlog: Backlog, ordered: bool) -> None:
    """`handled` has each process's record numbers, in the order in which it finished them."""
    if missing := set(range(backlog.records)).difference(*handled):
        raise RunFailed(f"{len(missing):,} records were not handled, or others were handled twice")
    if not ordered:
        return
    keys = backlog.key_numbers()
    for numbers in handled:
        latest: dict[int, int] = {}
        for number in numbers:
            if latest.get(keys[number], -1) >= number:
                raise RunFailed(f"record {number} was handled out of its key's order")
            latest[keys[number]] = number


def _speed(consumers: list[ConsumerProcess], first: float, last: float) -> Figures:
    """Records a second, and µs of CPU a record, while every process was between these fractions of its records."""
    start = max(consumer.reached(first).time for consumer in consumers)
    end = min(consumer.reached(last).time for consumer in consumers)
    rate = cores = 0.0
    for consumer in consumers:
        within = [sample for sample in consumer.samples if start <= sample.time <= end]
        if len(within) < 2:
            raise RunFailed("the run was too short to time")
        seconds, count, cpu = (late - early for early, late in zip(within[0], within[-1], strict=True))
        rate, cores = rate + count / seconds, cores + cpu / seconds
    return {"rate": rate, "cpu": cores / rate * 1e6}
