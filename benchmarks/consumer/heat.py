"""One contestant on one workload: runs it, checks what it handled, and takes its figures."""

import contextlib
import json
import statistics
import subprocess
import time
from array import array
from bisect import bisect_left
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from confluent_kafka import Producer

from benchmarks.consumer.field import ROOT, Contestant
from benchmarks.consumer.workloads import VALUE_SIZE, Load, Workload
from tests.services import processes

Figures = dict[str, float]

_PATIENCE = 90
_LIVE_RATE = 200
_IDLE = 2.0
_FIRST = 8  # records of a live workload that show the consumer to be ready


class Invalid(Exception):
    """The contestant failed, or did not handle what it was given."""


class Sample(NamedTuple):
    time: float
    handled: float
    cpu: float


class Runner:
    """A contestant's process, as its probe shows it."""

    def __init__(self, stack: contextlib.ExitStack, command: list[Any], setup: dict[str, Any]) -> None:
        self.folder = stack.enter_context(processes.scratch())
        (self.folder / "progress").touch()
        env = {"PYTHONPATH": ROOT, "BENCHMARK_SETUP": json.dumps(setup | {"folder": str(self.folder)})}
        self.process = stack.enter_context(
            processes.spawn(command, env=env, cwd=self.folder, stdin=subprocess.PIPE)
        )
        self.samples = [Sample(time.monotonic(), 0, 0)]
        self.memory = 0.0
        self._progress = stack.enter_context((self.folder / "progress").open())

    def refresh(self) -> Sample:
        if self.process.poll() is not None:
            raise Invalid(f"it ended with status {self.process.returncode}:\n{self.process.output[-3000:]}")
        self.memory = max(self.memory, psutil.Process(self.process.pid).memory_info().rss / 1e6)
        self.samples += [Sample(*map(float, line.split())) for line in self._progress.readlines()]
        return self.samples[-1]

    def finish(self) -> tuple["array[int]", dict[str, Any]]:
        self.process.stdin.close()
        self.process.wait(60)
        numbers = array("I", (self.folder / "numbers").read_bytes())
        return numbers, json.loads((self.folder / "extras").read_text())

    def reached(self, part: float) -> Sample:
        """The first sample by which it had handled this part of its records, and at least one."""
        count = max(1, part * self.samples[-1].handled)
        return self.samples[bisect_left(self.samples, count, key=lambda sample: sample.handled)]


def run(cluster: Any, topic: str, workload: Workload, load: Load, who: Contestant, python: Path) -> Figures:
    setup = {
        "bootstrap": cluster.bootstrap,
        "topic": topic,
        "group": cluster.unique(),
        "variant": who.variant,
    }
    for name in "work", "awaits", "concurrency", "max_in_flight", "live":
        setup[name] = getattr(workload, name)
    command = [python, "-m", f"{__package__}.contestants.{who.module}"]
    with contextlib.ExitStack() as stack:
        runners = [Runner(stack, command, setup) for _ in range(workload.processes)]
        sent, idle = _send_live(cluster, topic, load, runners[0]) if workload.live else ([], 0)
        _wait(runners, load.records)
        if workload.max_in_flight:
            time.sleep(0.3)  # for the client's last statistics
        handled, extras = zip(*(runner.finish() for runner in runners), strict=True)
    _check(handled, load, who)
    figures = {"memory": max(runner.memory for runner in runners)}
    if workload.live:
        delays = [at - sent[n] for n, at in zip(handled[0], extras[0]["times"], strict=True) if n >= _FIRST]
        percentiles = statistics.quantiles(delays, n=100)
        return figures | {"p50": percentiles[49] * 1000, "p99": percentiles[98] * 1000, "idle": idle}
    if workload.max_in_flight:
        figures["fetched"] = extras[0]["fetched"] / (load.records * (VALUE_SIZE + 7))
    return figures | _speed(runners, *((0, 1) if workload.whole else (0.15, 0.85)))


def _wait(runners: list[Runner], count: int) -> None:
    deadline = time.monotonic() + _PATIENCE
    while (handled := sum(runner.refresh().handled for runner in runners)) < count:
        if time.monotonic() > deadline:
            output = runners[0].process.output[-3000:]
            raise Invalid(f"it handled {handled:,.0f} of {count:,} records in {_PATIENCE} s:\n{output}")
        time.sleep(0.1)


def _send_live(cluster: Any, topic: str, load: Load, runner: Runner) -> tuple[list[float], float]:
    """Return when each record was produced, and the consumer's share of a core while there was none."""
    records = list(load.contents())
    producer = Producer(cluster.settings | {"linger.ms": 0, "socket.nagle.disable": True})
    producer.list_topics(topic, timeout=30)
    for record in records[:_FIRST]:
        producer.produce(topic, **record)
    _wait([runner], _FIRST)
    before = runner.refresh()
    time.sleep(_IDLE)
    after = runner.refresh()
    sent, began = [0.0] * _FIRST, time.monotonic()
    for index, record in enumerate(records[_FIRST:]):
        time.sleep(max(0, began + index / _LIVE_RATE - time.monotonic()))
        sent.append(time.monotonic())
        producer.produce(topic, **record)
    producer.flush(30)
    return sent, (after.cpu - before.cpu) / (after.time - before.time)


def _check(handled: tuple["array[int]", ...], load: Load, who: Contestant) -> None:
    if missing := set(range(load.records)).difference(*handled):
        raise Invalid(f"{len(missing):,} records were not handled, or others were handled twice")
    keys = load.key_numbers()
    for numbers in handled if who.ordered else ():
        latest: dict[int, int] = {}
        for number in numbers:
            if latest.get(keys[number], -1) >= number:
                raise Invalid(f"record {number} was handled out of its key's order")
            latest[keys[number]] = number


def _speed(runners: list[Runner], first: float, last: float) -> Figures:
    """Over the time in which every process was between these parts of its records."""
    start = max(runner.reached(first).time for runner in runners)
    end = min(runner.reached(last).time for runner in runners)
    rate = cores = 0.0
    for runner in runners:
        within = [sample for sample in runner.samples if start <= sample.time <= end]
        if len(within) < 2:
            raise Invalid("its steady spell was too short to time")
        seconds, count, cpu = (late - early for early, late in zip(within[0], within[-1], strict=True))
        rate, cores = rate + count / seconds, cores + cpu / seconds
    return {"rate": rate, "cpu": cores / rate * 1e6}
