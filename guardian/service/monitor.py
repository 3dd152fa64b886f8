"""Samples on a thread of its own, so that those who read the results never wait for Kafka."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from guardian.errors import GuardianError
from guardian.text import printable
from guardian.watch.analysis.history import History
from guardian.watch.excerpts import excerpt
from guardian.watch.readings import Report
from guardian.watch.sample import Sample
from guardian.watch.watcher import Watcher

log = logging.getLogger("guardian.watch")

_LONGEST_REST = 10.0
_STALE_AFTER = 20.0  # Beyond the usual time between samples: one hung broker costs several timeouts.


class NoReading(GuardianError):
    """There is no current report."""


@dataclass(frozen=True)
class Latest:
    report: Report
    cluster: Sample
    took: float


class Monitor:
    def __init__(self, watcher: Watcher, interval: float) -> None:
        self._history = History()
        self.samples = self.failures = 0
        self.succeeded_at: float | None = None  # Seconds since the epoch.
        self._watcher = watcher
        self._interval = interval
        self._latest: Latest | str = "the first sample is not in yet"  # Or why there is none.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guardian-monitor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float = 3.0) -> None:
        """A sample that is waiting for a dead broker is not waited for; the thread ends after it."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def latest(self) -> Latest:
        """Raises NoReading, with the cause, and never gives an old reading in place of a current one."""
        latest = self._latest
        if isinstance(latest, str):
            raise NoReading(latest)
        waited = time.monotonic() - latest.cluster.at
        if waited > _STALE_AFTER + self._interval + 3 * latest.took:
            raise NoReading(f"Kafka has not answered a whole sample in {waited:.0f}s")
        return latest

    def report(
        self,
        groups: Sequence[str] = (),
        topics: Sequence[str] = (),
        *,
        partitions: bool = True,
        history: int = 0,
    ) -> Report:
        """The current report for these names or patterns, with up to `history` points for each group."""
        report = excerpt(self.latest().report, groups, topics, partitions=partitions)
        for group in report.groups if history else ():
            group.history = self._history.of(group.group, history)
        return report

    def _run(self) -> None:
        with self._watcher:
            while not self._stopping.is_set():
                began, cpu = time.monotonic(), time.process_time()
                self._sample(began)
                took, cpu = time.monotonic() - began, time.process_time() - cpu
                # On a large cluster, this holds sampling to about a fifth of a core. CPU time is used so
                # that a slow broker does not delay the next sample too.
                self._stopping.wait(max(self._interval - took, min(4 * cpu, _LONGEST_REST)))

    def _sample(self, began: float) -> None:
        before = self._latest
        self.samples += 1
        try:
            report = self._watcher.read()
        except Exception as error:
            expected = isinstance(error, GuardianError)
            self.failures += 1
            self._latest = cause = str(error) if expected else f"a sample failed: {type(error).__name__}"
            if cause != before:
                log.error("no readings: %s", printable(cause), exc_info=not expected)
            return
        self._history.add(report)
        self.succeeded_at = report.time
        self._latest = Latest(report, self._watcher.cluster, time.monotonic() - began)
        if isinstance(before, str):
            log.info("reading %d groups", len(report.groups))
        logged = set() if isinstance(before, str) else set(before.report.errors)
        for problem in [problem for problem in report.errors if problem not in logged][:20]:
            log.warning("%s", printable(problem.message))
