"""Asks the source on a thread of its own, so that no key waits for Kafka or for a watcher."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from guardian.errors import GuardianError
from guardian.service.source import Source
from guardian.watch.readings import GroupReading, Report

_TREND_POINTS = 20
_CHART_POINTS = 400


@dataclass(frozen=True)
class Snapshot:
    """One answer of the source. After a failure it has the cause, and nothing of the answers before."""

    report: Report | None = None  # Without partitions.
    sampled: float | None = None  # When a new sample was last seen, by this process's monotonic clock.
    focus: GroupReading | None = None  # One group, with its partitions and a finer history.
    budgets: list[dict[str, Any]] = field(default_factory=list)  # As `control.overview` gives them.
    notes: list[str] = field(default_factory=list)  # Why there may be budgets that are not shown.
    errors: list[str] = field(default_factory=list)
    failure: str | None = None


class Feed:
    """For the length of a block, `latest` is replaced about once a `period`."""

    def __init__(
        self, source: Source, groups: Sequence[str] = (), topics: Sequence[str] = (), period: float = 1.0
    ) -> None:
        self.latest = Snapshot()
        self._source, self._groups, self._topics, self._period = source, groups, topics, period
        self._focus: str | None = None
        self._wake = threading.Event()
        self._stopped = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="guardian-feed", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._wake.set()

    def follow(self, group: str | None) -> None:
        if group != self._focus:
            self._focus = group
            self._wake.set()

    def _run(self) -> None:
        due = 0.0
        while not self._stopped:
            self._wake.clear()
            began, before = time.monotonic(), self.latest
            try:
                if began >= due:
                    before = self._survey(before)
                    due = began + max(self._period, 5 * (time.monotonic() - began))
                self.latest = replace(before, focus=self._look() if before.report else None)
            except Exception as error:
                cause = (
                    str(error)
                    if isinstance(error, GuardianError)
                    else f"a reading failed: {type(error).__name__}"
                )
                self.latest = Snapshot(sampled=before.sampled, failure=cause)
                due = time.monotonic() + self._period
            time.sleep(0.1)  # A key that is held down asks for no more than this.
            self._wake.wait(due - time.monotonic())

    def _survey(self, before: Snapshot) -> Snapshot:
        report = self._source.report(self._groups, self._topics, partitions=False, history=_TREND_POINTS)
        throttle = self._source.throttle()
        fresh = before.report is None or before.report.time != report.time
        errors = [error.message for error in report.errors]
        # Most clusters have no signal topics, so failing to overhear them is no error. A watcher's own are.
        if "watcher" in throttle:
            errors += [f"throttle: {error}" for error in throttle["errors"]]
        sampled = time.monotonic() if fresh else before.sampled
        return Snapshot(report, sampled, budgets=throttle["topics"], notes=throttle["errors"], errors=errors)

    def _look(self) -> GroupReading | None:
        if (name := self._focus) is None:
            return None
        report = self._source.report([name], self._topics, history=_CHART_POINTS)
        return next(
            (group for group in report.groups if group.group == name), None
        )  # It may read as a pattern.
