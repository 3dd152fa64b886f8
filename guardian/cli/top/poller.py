"""Polls the source on its own thread, so that a key press never waits for Kafka or for a watcher."""

import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any, Self

from guardian.errors import GuardianError
from guardian.service.source import ReportSource
from guardian.watch.readings import GroupReading, Report
from guardian.watch.scope import Names

_TREND_POINTS = 20
_CHART_POINTS = 400


@dataclass(frozen=True)
class Snapshot:
    """The result of one poll. After a failure it has the cause, and no data from earlier polls."""

    report: Report | None = None  # Without partitions.
    sampled_at: float | None = None  # When a new sample was last seen, by `time.monotonic`.
    focus: GroupReading | None = None  # One group, with its partitions and a finer history.
    budgets: list[dict[str, Any]] = field(default_factory=list)  # As `control.overview` gives them.
    notes: list[str] = field(default_factory=list)  # Why there may be budgets that are not shown.
    errors: list[str] = field(default_factory=list)
    failure: str | None = None


class Poller:
    """Inside a `with` block, replaces `latest` about once every `period` seconds."""

    def __init__(
        self, source: ReportSource, groups: Names = (), topics: Names = (), period: float = 1.0
    ) -> None:
        self.latest = Snapshot()
        self._source, self._groups, self._topics, self._period = source, groups, topics, period
        self._focus: str | None = None
        self._wake = threading.Event()
        self._stopped = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="guardian-top-poller", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._wake.set()

    def focus_on(self, group: str | None) -> None:
        if group != self._focus:
            self._focus = group
            self._wake.set()

    def _run(self) -> None:
        due = 0.0
        while not self._stopped:
            self._wake.clear()
            started, previous = time.monotonic(), self.latest
            try:
                if started >= due:
                    previous = self._poll_groups(previous)
                    due = started + max(self._period, 5 * (time.monotonic() - started))
                self.latest = replace(previous, focus=self._poll_focus() if previous.report else None)
            except Exception as error:
                expected = isinstance(error, GuardianError)
                cause = str(error) if expected else f"a reading failed: {type(error).__name__}"
                self.latest = Snapshot(sampled_at=previous.sampled_at, failure=cause)
                due = time.monotonic() + self._period
            time.sleep(0.1)  # Limits the polls while an arrow key is held down.
            self._wake.wait(due - time.monotonic())

    def _poll_groups(self, previous: Snapshot) -> Snapshot:
        report = self._source.report(self._groups, self._topics, partitions=False, history=_TREND_POINTS)
        throttle = self._source.throttle()
        fresh = previous.report is None or previous.report.time != report.time
        errors, notes = [error.message for error in report.errors], throttle["errors"]
        # Most clusters have no signal topics, so failing to read them is only a note. A watcher's errors count.
        if "watcher" in throttle:
            errors += [f"throttle: {note}" for note in notes]
        sampled_at = time.monotonic() if fresh else previous.sampled_at
        return Snapshot(report, sampled_at, budgets=throttle["topics"], notes=notes, errors=errors)

    def _poll_focus(self) -> GroupReading | None:
        if (name := self._focus) is None:
            return None
        report = self._source.report([name], self._topics, history=_CHART_POINTS)
        # The name may also match other groups, as a pattern.
        return next((group for group in report.groups if group.group == name), None)
