"""The services, backlogs and consumer processes that the rows run on."""

import contextlib
import functools
import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.backpressure.notes import Notes
from tests.services import kafka, postgres, processes
from tests.services.command import PROGRAM

PARTITIONS = 8
WARM_UP = 3.0

_BATCHES = {"batch.size": 16384}  # the Java producer's size
_ROOT = Path(__file__).parents[2]


class Finding(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool = True


class Run(NamedTuple):
    notes: Notes
    began: float  # when it was given its partitions
    ended: float
    memory: list[float]  # resident MB, twenty times a second
    log: str
    group: str

    def rate(self, note: str, after: float = WARM_UP) -> float:
        start = self.began + after
        return sum(start <= moment < self.ended for moment in self.notes[note]) / (self.ended - start)


class Rig(contextlib.ExitStack):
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
        """More 100-byte records over 10,000 keys than any row gets through."""
        return self.fill(int(self.seconds * 15_000), lambda index: {"key": str(index % 10_000)})

    def fill(self, count: int, fields: Callable[[int], dict[str, Any]], settings: Any = _BATCHES) -> str:
        topic = self.cluster.create_topic(PARTITIONS)
        records = ({"value": bytes(100), "partition": i % PARTITIONS} | fields(i) for i in range(count))
        self.cluster.produce(topic, records, settings)
        return topic

    def run(self, app: str, seconds: float | None = None, **setup: Any) -> Run:
        """`guardian run` one of this package's apps, for `seconds` from its first assignment."""
        group = self.cluster.unique("group")
        command = [PROGRAM, "run", f"{__package__}.{app}:app", "-b", self.cluster.bootstrap]
        with processes.scratch() as folder:
            env = {"BENCHMARK_SETUP": json.dumps(setup | {"group": group, "notes": str(folder / "notes")})}
            with processes.spawn(command, env=env, cwd=_ROOT) as process:
                process.wait_for_output("assigned")
                began, memory, watched = time.monotonic(), [], psutil.Process(process.pid)
                while (ended := time.monotonic()) < began + (seconds or self.seconds):
                    memory.append(watched.memory_info().rss / 1e6)
                    time.sleep(0.05)
                log = process.output
                process.terminate()
                if process.wait(30):
                    raise RuntimeError(f"{app} ended with status {process.returncode}:\n{process.output}")
            notes = defaultdict(list, json.loads((folder / "notes").read_text()))
        return Run(notes, began, ended, memory, log, group)


def share(what: str, rate: float, baseline: float, least: float | None = None) -> Finding:
    measured = f"{rate / baseline:.0%} ({rate:,.0f}/s of {baseline:,.0f}/s)"
    if least is None:
        return Finding(what, measured)
    return Finding(what, measured, f">= {least:.0%}", rate >= least * baseline)
