"""One run: a scenario's consumers, watchers and producers as processes, with their own topic and group."""

import contextlib
import json
import shutil
import signal
import sys
import threading
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path

import psutil
from confluent_kafka import ConsumerGroupState, TopicPartition
from confluent_kafka.admin import OffsetSpec

from benchmarks.freshness import gateway, java
from benchmarks.freshness.java_load import JavaLoad
from benchmarks.freshness.scenarios import PARTITIONS, Scenario, rate_at
from benchmarks.freshness.series import Series, read_journals, write_shared
from guardian.wire.signals import Budget, SignalTopics
from tests.services import processes
from tests.services.cluster import Cluster
from tests.services.ports import free_port
from tests.services.waiting import until

MAX_DRAIN = 6  # times max_age
# What a journal's line holds unless it says otherwise.
_DEFAULTS = {"limit": None, "has_signal": False, "max_delay": 0, "failed": 0, "longest_send": 0}

_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_starting = threading.Lock()  # starting processes takes the most CPU, so runs start one at a time


class Run:
    """`mode` is "guardian", "switch" or "none". `classes` has the compiled Java programs."""

    def __init__(self, cluster: Cluster, scenario: Scenario, mode: str, folder: Path, classes: Path) -> None:
        self.cluster, self.scenario, self.mode, self.folder = cluster, scenario, mode, folder
        self.cancelled = threading.Event()
        self._name = cluster.unique(f"{scenario.name}-{mode}")  # topic, group and signal prefix
        self._stack = contextlib.ExitStack()
        self._consumers: list[processes.Process] = []
        self._watchers: dict[int, processes.Process] = {}  # by port
        self._classes = classes
        self._java_loads = {
            index: JavaLoad(scenario, index)
            for index, load in enumerate(scenario.loads)
            if load.producer == "java"
        }
        self._java_processes: list[processes.Process] = []
        self._start = 0.0

    def measure(self) -> Series:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.scenario.write(self.folder)
        with self._stack:
            with _starting:
                if self.cancelled.is_set():
                    raise InterruptedError
                loads = self._prepare()
            self._start = time.time() + 0.5
            write_shared(self.folder, "start", self._start)
            cpu = []
            for second in range(self.scenario.seconds + 1):
                if self.cancelled.wait(self._start + second - time.time()):
                    raise InterruptedError
                cpu.append(psutil.cpu_percent())
                if event := self.scenario.events.get(second):
                    getattr(self, event)()
                self._start_java_loads(second)
                running = [*loads, *self._java_processes, *self._consumers, *self._watchers.values()]
                self._raise_if_failed(each.poll() for each in running)
            for process in self._java_processes:
                process.kill()  # it still has all the records that it was held back from writing
            self._raise_if_failed(load.wait(60) for load in loads)
            drained = self._drain()
        return self._series(drained, cpu[1:])

    def start_consumers(self) -> None:
        scenario, bootstrap = self.scenario, self.cluster.bootstrap
        if scenario.consumer == "guardian":
            command = _python("guardian", "run", "benchmarks.freshness.app:app", "-b", bootstrap)
        elif scenario.consumer == "plain":
            command = _python("benchmarks.freshness.plain_consumer", bootstrap)
        else:
            rate = scenario.capacity[0] / scenario.consumers
            command = java.command(self._classes, scenario.consumer, bootstrap, self._name, self.folder, rate)
            if self._start or scenario.joins_with_load:
                command.append(scenario.rejoin_at)
        write_shared(self.folder, "members", self.scenario.consumers)
        self._consumers = [self._spawn("consumer", command) for _ in range(self.scenario.consumers)]

    def stop_consumers(self) -> None:
        for consumer in self._consumers:
            consumer.send_signal(signal.SIGTERM)

    def rewind(self) -> None:
        self._raise_if_failed(consumer.wait(30) for consumer in self._consumers)
        self.cluster.commit(self._name, self._name, dict.fromkeys(range(PARTITIONS), 0))

    def kill_consumer(self) -> None:
        self._consumers.pop().kill()
        write_shared(self.folder, "members", len(self._consumers))

    def kill_watcher(self) -> None:
        if self._watchers:
            [port] = [port for port in self._watchers if _throttle_state(port)["publishing"]]
            self._watchers.pop(port).kill()

    def _raise_if_failed(self, statuses: Iterable[int | None]) -> None:
        if any(statuses):
            raise RuntimeError(f"a process failed; see the logs in {self.folder}")

    def _prepare(self) -> list[processes.Process]:
        self.cluster.create_topic(PARTITIONS, name=self._name)
        if self.scenario.history:
            self._write_history()
        self.start_consumers()
        if self.scenario.joins_with_load:
            self._consumers[0].wait_until(lambda: any(self.folder.glob("consumer-*.jsonl")))
        else:
            self._consumers[0].wait_until(self._group_is_stable)
        if self.mode == "guardian":
            for _ in range(self.scenario.watchers):
                self._start_watcher()
            until(self._one_watcher_publishes, interval=0.25, message=f"see the logs in {self.folder}")
        return self._start_loads()

    def _write_history(self) -> None:
        rate = rate_at(self.scenario.loads[0].rate, 0)
        first = time.time() - self.scenario.history
        times = [first + number / rate for number in range(int(self.scenario.history * rate))]
        self.cluster.produce(
            self._name,
            ({"key": str(at), "value": b"%100.6f" % at, "timestamp": int(at * 1000)} for at in times),
        )
        self.cluster.commit(self._name, self._name, self._ends())

    def _start_loads(self) -> list[processes.Process]:
        """Start those that can wait for the start by themselves."""
        if any(load.producer == "http" for load in self.scenario.loads):
            port = self._stack.enter_context(
                gateway.start(self.cluster, self._name, self._classes, ask=self.mode == "guardian")
            )
        loads = []
        for index, load in enumerate(self.scenario.loads):
            if load.producer == "java":
                continue
            if load.producer == "http":
                command = _python("benchmarks.freshness.http_load", port, index)
            else:
                command = _python("benchmarks.freshness.load", self.cluster.bootstrap, self.mode, index)
            loads.append(self._spawn("load", command))
            loads[-1].wait_until((self.folder / f"load-{index}.jsonl").exists, 60)
        return loads

    def _start_java_loads(self, second: int) -> None:
        for index, load in self._java_loads.items():
            if load.starts_at == second:
                command = load.command(self.cluster.bootstrap, self._name, self.mode == "guardian")
                self._java_processes.append(self._spawn(f"java-{index}", command))

    def _start_watcher(self) -> None:
        port = free_port()
        rule = {"group": self._name, "topic": self._name, "max_age": self.scenario.max_age}
        if self.scenario.capacity_in_rule:
            rule["capacity"] = self.scenario.capacity[0]
        config = {
            "kafka": self.cluster.settings,
            "listen": f"127.0.0.1:{port}",
            "groups": [self._name],
            "protect": [rule],
        }
        path = self.folder / f"watcher-{port}.yaml"
        path.write_text(json.dumps(config))
        self._watchers[port] = self._spawn("watcher", _python("guardian", "watch", "-c", path))

    def _spawn(self, role: str, command: list) -> processes.Process:
        env = {
            "FRESHNESS_NAME": self._name,
            "FRESHNESS_FOLDER": self.folder,
            "GUARDIAN_SIGNAL_PREFIX": self._name,
        }
        path = self.folder / f"{role}.log"
        log = self._stack.enter_context(path.open("ab"))
        options = {"env": env, "cwd": Path(__file__).parents[2], "stdout": log, "stderr": log}
        process = self._stack.enter_context(processes.spawn(command, **options))
        process.log = path
        return process

    def _group_is_stable(self) -> bool:
        time.sleep(0.2)
        response = self.cluster.admin.describe_consumer_groups([self._name])[self._name]
        if response.exception() or (group := response.result()).state != ConsumerGroupState.STABLE:
            return False
        assigned = [len(member.assignment.topic_partitions) for member in group.members]
        return len(assigned) == self.scenario.consumers and all(assigned) and sum(assigned) == PARTITIONS

    def _one_watcher_publishes(self) -> bool:
        try:
            states = [_throttle_state(port) for port in self._watchers]
        except OSError:
            return False
        # Other consumers commit nothing before their first record, so there is no budget yet.
        have_budgets = self.scenario.consumer != "guardian" or all(state["topics"] for state in states)
        return have_budgets and sum(state["publishing"] for state in states) == 1

    def _drain(self) -> bool:
        """Wait for the backlog to be handled, and return whether it was.

        With no throttle that could take a quarter of an hour, so those runs stop early and project their peak.
        """
        needed = self.mode != "none" and any(hasattr(each, "needs_drain") for each in self.scenario.targets)
        deadline = time.monotonic() + (MAX_DRAIN * self.scenario.max_age if needed else 6)
        while not self.cancelled.wait(1) and time.monotonic() < deadline:
            if sum(self.cluster.committed(self._name, self._name).values()) >= sum(self._ends().values()):
                self.cancelled.wait(1.5)  # lets the consumers write their last second to the journal
                return True
        return False

    def _ends(self) -> dict[int, int]:
        latest = {TopicPartition(self._name, index): OffsetSpec.latest() for index in range(PARTITIONS)}
        return {
            each.partition: end.result().offset
            for each, end in self.cluster.admin.list_offsets(latest).items()
        }

    def _load_journals(self) -> list[list[dict]]:
        journals = [read_journals(self.folder, f"load-{index}") for index in range(len(self.scenario.loads))]
        records = self.cluster.read(self._name) if self._java_loads else []
        for index, load in self._java_loads.items():
            journals[index] = load.journal(
                records, self._start, (self.folder / f"java-{index}.log").read_text()
            )
        return [[_DEFAULTS | line for line in journal] for journal in journals]

    def _series(self, drained: bool, cpu: list[float]) -> Series:
        seconds, loads = self.scenario.seconds, self._load_journals()
        consumed = read_journals(self.folder, "consumer-*")
        length = max(seconds, *(line["second"] + 1 for line in consumed))
        handled, age = [0] * length, [None] * length
        for line in consumed:
            handled[line["second"]] += line["handled"]
            age[line["second"]] = max(age[line["second"]] or 0, line["age"])
        published = [None] * seconds
        for record in (
            self.cluster.read(SignalTopics.with_prefix(self._name).budgets) if self.mode == "guardian" else ()
        ):
            if 0 <= (at := record.timestamp()[1] / 1000 - self._start) < seconds:
                budget = Budget.decode(record.value())
                published[int(at)] = budget.model_dump(include={"rate", "uncontrolled", "reason"})
        return Series(
            setup=repr(self.scenario),
            max_age=self.scenario.max_age,
            offered=[sum(line["offered"] for line in lines) for lines in zip(*loads, strict=True)],
            **{
                name: [[line[name] for line in load] for load in loads]
                for name in ("admitted", "refused", "limit")
            },
            handled=handled,
            age=age,
            published=published,
            drained=drained,
            cpu=cpu,
            failed=[sum(line["failed"] for line in load) for load in loads],
            longest_send=max(line["longest_send"] for load in loads for line in load),
            signal_seconds=sum(line["has_signal"] for line in loads[0]),
            max_delay=max(line["max_delay"] for load in loads for line in load),
        )


def _python(module: str, *arguments: object) -> list:
    return [sys.executable, "-m", module, *arguments]


def _throttle_state(port: int) -> dict:
    with _without_proxy.open(f"http://127.0.0.1:{port}/api/v1/throttle", timeout=10) as response:
        return json.load(response)
