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
from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions

from benchmarks.freshness.scenarios import MAX_AGE, PARTITIONS, SECONDS, Scenario
from benchmarks.freshness.series import Series, read_journals, write_shared
from guardian.wire.signals import Budget, SignalTopics
from tests.services import processes
from tests.services.cluster import Cluster
from tests.services.ports import free_port
from tests.services.waiting import until

MAX_DRAIN = 180

_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_starting = threading.Lock()  # starting processes takes the most CPU, so runs start one at a time


class Run:
    """`mode` is "guardian", "switch" or "none"."""

    def __init__(self, cluster: Cluster, scenario: Scenario, mode: str, folder: Path) -> None:
        self.cluster, self.scenario, self.mode, self.folder = cluster, scenario, mode, folder
        self.cancelled = threading.Event()
        self._name = cluster.unique(f"{scenario.name}-{mode}")  # topic, group and signal prefix
        self._stack = contextlib.ExitStack()
        self._consumers: list[processes.Process] = []
        self._watchers: dict[int, processes.Process] = {}  # by port
        self._start = 0.0

    def measure(self) -> Series:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        with self._stack:
            with _starting:
                loads = self._prepare()
            self._start = time.time() + 0.5
            write_shared(self.folder, "start", self._start)
            cpu = []
            for second in range(SECONDS + 1):
                if self.cancelled.wait(self._start + second - time.time()):
                    raise InterruptedError
                cpu.append(psutil.cpu_percent())
                if event := self.scenario.events.get(second):
                    getattr(self, event)()
                self._raise_if_failed(
                    each.poll() for each in [*loads, *self._consumers, *self._watchers.values()]
                )
            self._raise_if_failed(load.wait(60) for load in loads)
            drained = self._drain()
        return self._series(drained, cpu[1:])

    def start_consumers(self) -> None:
        if self.scenario.plain_consumer:
            command = ["benchmarks.freshness.plain_consumer", self.cluster.bootstrap]
        else:
            command = ["guardian", "run", "benchmarks.freshness.app:app", "-b", self.cluster.bootstrap]
        write_shared(self.folder, "members", self.scenario.consumers)
        self._consumers = [self._spawn("consumer", *command) for _ in range(self.scenario.consumers)]

    def stop_consumers(self) -> None:
        for consumer in self._consumers:
            consumer.send_signal(signal.SIGTERM)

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
        self.start_consumers()
        self._consumers[0].wait_until(self._group_is_stable, 60)
        if self.mode == "guardian":
            for _ in range(self.scenario.watchers):
                self._start_watcher()
            until(self._one_watcher_publishes, interval=0.25, message=f"see the logs in {self.folder}")
        loads = []
        for index in range(len(self.scenario.loads)):
            loads.append(
                self._spawn("load", "benchmarks.freshness.load", self.cluster.bootstrap, self.mode, index)
            )
            loads[-1].wait_until((self.folder / f"load-{index}.jsonl").exists, 60)
        return loads

    def _start_watcher(self) -> None:
        port = free_port()
        config = {
            "kafka": self.cluster.settings,
            "listen": f"127.0.0.1:{port}",
            "groups": [self._name],
            "protect": [{"group": self._name, "topic": self._name, "max_age": MAX_AGE}],
        }
        path = self.folder / f"watcher-{port}.yaml"
        path.write_text(json.dumps(config))
        self._watchers[port] = self._spawn("watcher", "guardian", "watch", "-c", path)

    def _spawn(self, role: str, *module: object) -> processes.Process:
        env = {
            "FRESHNESS_SCENARIO": self.scenario.name,
            "FRESHNESS_NAME": self._name,
            "FRESHNESS_FOLDER": self.folder,
            "GUARDIAN_SIGNAL_PREFIX": self._name,
        }
        path = self.folder / f"{role}.log"
        log = self._stack.enter_context(path.open("ab"))
        options = {"env": env, "cwd": Path(__file__).parents[2], "stdout": log, "stderr": log}
        process = self._stack.enter_context(processes.spawn([sys.executable, "-m", *module], **options))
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
        # A plain consumer commits nothing before its first record, so there is no budget yet.
        have_budgets = self.scenario.plain_consumer or all(state["topics"] for state in states)
        return have_budgets and sum(state["publishing"] for state in states) == 1

    def _drain(self) -> bool:
        """Wait for the backlog to be handled, and return whether it was.

        With no throttle that could take a quarter of an hour, so those runs stop early and project their peak.
        """
        needed = self.mode != "none" and any(hasattr(each, "needs_drain") for each in self.scenario.targets)
        deadline = time.monotonic() + (MAX_DRAIN if needed else 6)
        written = sum(line["admitted"] for line in read_journals(self.folder, "load-*"))
        request = [ConsumerGroupTopicPartitions(self._name)]
        while not self.cancelled.wait(1) and time.monotonic() < deadline:
            commits = self.cluster.admin.list_consumer_group_offsets(request)[self._name].result()
            if sum(commit.offset for commit in commits.topic_partitions) >= written:
                self.cancelled.wait(1.5)  # lets the consumers write their last second to the journal
                return True
        return False

    def _series(self, drained: bool, cpu: list[float]) -> Series:
        loads = [read_journals(self.folder, f"load-{index}") for index in range(len(self.scenario.loads))]
        consumed = read_journals(self.folder, "consumer-*")
        length = max(SECONDS, *(line["second"] + 1 for line in consumed))
        handled, age = [0] * length, [None] * length
        for line in consumed:
            handled[line["second"]] += line["handled"]
            age[line["second"]] = max(age[line["second"]] or 0, line["age"])
        published = [None] * SECONDS
        for record in (
            self.cluster.read(SignalTopics.with_prefix(self._name).budgets) if self.mode == "guardian" else ()
        ):
            if 0 <= (at := record.timestamp()[1] / 1000 - self._start) < SECONDS:
                budget = Budget.decode(record.value())
                published[int(at)] = budget.model_dump(include={"rate", "uncontrolled", "reason"})
        return Series(
            setup=repr(self.scenario),
            max_age=MAX_AGE,
            **{
                name: [[line[name] for line in load] for load in loads]
                for name in ("admitted", "refused", "limit")
            },
            handled=handled,
            age=age,
            published=published,
            drained=drained,
            cpu=cpu,
            signal_seconds=sum(line["has_signal"] for line in loads[0]),
            max_delay=max(line["max_delay"] for load in loads for line in load),
        )


def _throttle_state(port: int) -> dict:
    with _without_proxy.open(f"http://127.0.0.1:{port}/api/v1/throttle", timeout=10) as response:
        return json.load(response)
