"""The services, backlogs and consumer processes that the scenarios run on."""

import contextlib
import functools
import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.backpressure.app_setup import Observations
from tests.services import kafka, postgres, processes
from tests.services.command import PROGRAM

PARTITIONS = 8
WARM_UP = 3.0

_PRODUCER = {"batch.size": 16384}  # the Java producer's default
_ROOT = Path(__file__).parents[2]


class Measurement(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool = True


class Run(NamedTuple):
    observations: Observations
    began: float  # when it was given its partitions
    ended: float
    memory: list[float]  # resident MB, twenty times a second
    log: str
    group: str

    def rate(self, name: str, after: float = WARM_UP) -> float:
        """How many times a second an event was observed, leaving out the first `after` seconds."""
        start = self.began + after
        return sum(start <= moment < self.ended for moment in self.observations[name]) / (self.ended - start)


class Harness(contextlib.ExitStack):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds

    @functools.cached_property
    def cluster(self) -> Any:
        return self.enter_context(kafka.start())

    @functools.cached_property
    def database(self) -> str:
        return self.enter_context(postgres.start())

    @functools.cached_property
    def backlog(self) -> str:
        """More 100-byte records over 10,000 keys than any scenario can handle."""
        return self.write_topic(int(self.seconds * 15_000), lambda index: {"key": str(index % 10_000)})

    def write_topic(
        self, count: int, fields: Callable[[int], dict[str, Any]], settings: Any = _PRODUCER
    ) -> str:
        topic = self.cluster.create_topic(PARTITIONS)
        records = ({"value": bytes(100), "partition": i % PARTITIONS} | fields(i) for i in range(count))
        self.cluster.produce(topic, records, settings)
        return topic

    def run(self, app: str, seconds: float | None = None, **setup: Any) -> Run:
        """`guardian run` one of this package's apps, for `seconds` from its first assignment."""
        group = self.cluster.unique("group")
        command = [PROGRAM, "run", f"{__package__}.{app}:app", "-b", self.cluster.bootstrap]
        with processes.scratch() as folder:
            setup |= {"group": group, "observations": str(folder / "observations")}
            with processes.spawn(command, env={"BENCHMARK_SETUP": json.dumps(setup)}, cwd=_ROOT) as process:
                process.wait_for_output("assigned")
                began, memory, usage = time.monotonic(), [], psutil.Process(process.pid)
                while (ended := time.monotonic()) < began + (seconds or self.seconds):
                    memory.append(usage.memory_info().rss / 1e6)
                    time.sleep(0.05)
                log = process.output
                process.terminate()
                if process.wait(30):
                    raise RuntimeError(f"{app} ended with status {process.returncode}:\n{process.output}")
            observations = defaultdict(list, json.loads((folder / "observations").read_text()))
        return Run(observations, began, ended, memory, log, group)


def compare_rates(what: str, rate: float, baseline: float, minimum: float | None = None) -> Measurement:
    measured = f"{rate / baseline:.0%} ({rate:,.0f}/s of {baseline:,.0f}/s)"
    if minimum is None:
        return Measurement(what, measured)
    return Measurement(what, measured, f">= {minimum:.0%}", rate >= minimum * baseline)
