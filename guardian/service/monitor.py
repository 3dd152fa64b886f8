"""Runs a `Watcher` on its own thread, so that readers of the latest report never wait for Kafka."""

import threading
import time
from dataclasses import dataclass, replace

from guardian.errors import GuardianError
from guardian.history.recorder import Recorder
from guardian.service.cluster_log import ClusterLog
from guardian.text import printable
from guardian.watch.filters import filter_report
from guardian.watch.readings import Report
from guardian.watch.sample import Sample
from guardian.watch.scope import Names, Scope
from guardian.watch.watcher import Watcher

_MAX_PAUSE = 10.0
_STALE_AFTER = 20.0  # Added to the usual time between samples. One hung broker costs several timeouts.


class NoReading(GuardianError):
    """There is no current report."""


@dataclass(frozen=True)
class Latest:
    report: Report
    cluster: Sample
    duration: float


class Monitor:
    def __init__(
        self, watcher: Watcher, interval: float, recorder: Recorder, cluster: str | None = None
    ) -> None:
        self._log = ClusterLog("guardian.watch", cluster)
        self._recorder = recorder
        self.samples = self.failures = 0
        self.succeeded_at: float | None = None  # Seconds since the epoch.
        self._watcher = watcher
        self._interval = interval
        self._latest: Latest | str = "the first sample has not finished"  # A string says why there is none.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guardian-monitor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float = 3.0) -> None:
        """Waits at most `timeout` for a running sample, which a dead broker may block for longer."""
        self._stopping.set()
        self._thread.join(timeout)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def latest(self) -> Latest:
        """Raises NoReading, with the cause, if the last sample failed or is stale."""
        latest = self._latest
        if isinstance(latest, str):
            raise NoReading(latest)
        age = time.monotonic() - latest.cluster.at
        if age > _STALE_AFTER + self._interval + 3 * latest.duration:
            raise NoReading(f"no sample of Kafka has finished in {age:.0f}s")
        return latest

    def report(
        self, groups: Names = (), topics: Names = (), *, partitions: bool = True, history: int = 0
    ) -> Report:
        """The current report for these names or patterns, with up to `history` points for each group."""
        report = self.latest().report
        if history:  # Before topics are left out, since a history is the whole group's.
            scope = Scope(groups)
            copies = [replace(group) for group in report.groups]
            report = Report(report.time, copies, report.errors)
            self._recorder.fill(Report(report.time, [g for g in copies if scope.has_group(g.group)]), history)
        return filter_report(report, groups, topics, partitions=partitions)

    def _run(self) -> None:
        with self._watcher:
            while not self._stopping.is_set():
                started, cpu = time.monotonic(), time.process_time()
                self._sample(started)
                duration, cpu = time.monotonic() - started, time.process_time() - cpu
                # On a large cluster, this holds sampling to about a fifth of a core. CPU time is used so
                # that a slow broker does not delay the next sample too.
                self._stopping.wait(max(self._interval - duration, min(4 * cpu, _MAX_PAUSE)))

    def _sample(self, started: float) -> None:
        previous = self._latest
        self.samples += 1
        try:
            report = self._watcher.read()
        except Exception as error:
            expected = isinstance(error, GuardianError)
            self.failures += 1
            self._latest = cause = str(error) if expected else f"a sample failed: {type(error).__name__}"
            self._recorder.interrupt(cause)
            if cause != previous:
                self._log.error("no readings: %s", printable(cause), exc_info=not expected)
            return
        self._recorder.add(report, self._watcher.cluster)
        self.succeeded_at = report.time
        self._latest = Latest(report, self._watcher.cluster, time.monotonic() - started)
        if isinstance(previous, str):
            self._log.info("reading %d groups", len(report.groups))
        logged = set() if isinstance(previous, str) else set(previous.report.errors)
        for problem in [problem for problem in report.errors if problem not in logged][:20]:
            self._log.warning("%s", printable(problem.message))
