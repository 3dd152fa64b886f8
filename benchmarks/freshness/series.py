"""What a run measures, second by second, and the files through which its processes communicate."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Series:
    """Each list is indexed by the second. `admitted`, `refused` and `limit` hold one list for each load."""

    setup: str  # the scenario's repr, so that a saved run is not reused once the scenario changes
    max_age: float
    offered: list[float]  # by all loads
    admitted: list[list[int]]
    refused: list[list[int]]
    limit: list[list[float | None]]  # None while that producer had no live budget that limits it
    handled: list[int]  # like `age`, it continues after the load ends, while the backlog drains
    age: list[float | None]  # of the oldest record handled in that second
    published: list[dict | None]  # the watcher's rate, uncontrolled and reason
    drained: bool
    cpu: list[float]  # of the whole machine, in percent
    max_delay: float  # the longest that a load was behind its schedule, or waited for the broker
    failed: list[
        int
    ]  # for each load: records that expired, or answers other than 200 and 429 with Retry-After
    longest_send: float  # of ProducerPerformance, from the call to the acknowledgement
    signal_seconds: int = 0  # seconds in which the first load had a live signal, with or without a limit

    @property
    def seconds(self) -> int:
        return len(self.admitted[0])

    @property
    def all_admitted(self) -> list[int]:
        return [sum(second) for second in zip(*self.admitted, strict=True)]

    @property
    def all_refused(self) -> list[int]:
        return [sum(second) for second in zip(*self.refused, strict=True)]

    @property
    def peak(self) -> float:
        """The highest age / max_age. If the run was not drained, the age that its last record would reach."""
        ages = [age or 0 for age in self.age]
        if not self.drained and (rate := sum(self.handled[self.seconds - 10 : self.seconds]) / 10):
            ages.append((sum(self.all_admitted) - sum(self.handled[: self.seconds])) / rate)
        return max(ages) / self.max_age


class Journal:
    """One process's JSON lines file in the run's folder. Lines are flushed at once, since the process may be killed."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._file = (folder / f"{name}.jsonl").open("a", buffering=1)
        self._start: float | None = None

    def now(self) -> float:
        """Seconds since the load started. Negative before that."""
        if self._start is None:
            if not (self._folder / "start").exists():
                return -1.0
            self._start = float((self._folder / "start").read_text())
        return time.time() - self._start

    def write(self, **fields: object) -> None:
        self._file.write(json.dumps(fields) + "\n")


def write_shared(folder: Path, name: str, value: float) -> None:
    """Pass a number to the run's processes, in a file that is replaced atomically."""
    (folder / "next").write_text(repr(value))
    os.replace(folder / "next", folder / name)


def read_journals(folder: Path, pattern: str) -> list[dict]:
    texts = [path.read_text() for path in folder.glob(f"{pattern}.jsonl")]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]
