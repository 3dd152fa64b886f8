"""Polls the source on its own thread, so that a key press never waits for Kafka or for a watcher."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from guardian.errors import GuardianError
from guardian.service.source import ReportSource
from guardian.service.watcher_client import WatcherClient
from guardian.watch.readings import GroupReading, Point, Report
from guardian.watch.scope import Scope

_TREND_POINTS = 20
_CHART_POINTS = 400
_EVENTS = 500
SPANS = "1h", "6h", "1d", "7d", "5m"  # Of the charts, in the order in which a key goes through them.


@dataclass(frozen=True)
class Snapshot:
    """The result of one poll. After a failure it has the cause, and no data from earlier polls."""

    report: Report | None = None  # Without partitions.
    sampled_at: float | None = None  # When a new sample was last seen, by `time.monotonic`.
    focus: GroupReading | None = None  # One group, with its partitions and a finer history.
    budgets: list[dict[str, Any]] = field(default_factory=list)  # As `control.overview` gives them.
    notes: list[str] = field(default_factory=list)  # Why there may be budgets that are not shown.
    errors: list[str] = field(default_factory=list)
    events: list[dict[str, Any]] = field(
        default_factory=list
    )  # As the API gives them, while they are wanted.
    failure: str | None = None


class Poller:
    """Inside a `with` block, replaces `latest` about once every `period` seconds."""

    def __init__(self, source: ReportSource, scope: Scope, period: float = 1.0) -> None:
        self.latest = Snapshot()
        self._source, self._scope, self._period = source, scope, period
        self._groups, self._topics = scope.groups, scope.topics
        self.watcher = (
            source if isinstance(source, WatcherClient) else None
        )  # It has events and a long history.
        self._focus: str | None = None
        self._span = SPANS[0]
        self._wants_events = False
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

    def next_span(self) -> None:
        self._span = SPANS[(SPANS.index(self._span) + 1) % len(SPANS)]
        self._wake.set()

    def want_events(self, wanted: bool) -> None:
        if wanted != self._wants_events:
            self._wants_events = wanted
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
                current = replace(previous, focus=self._poll_focus() if previous.report else None)
            except Exception as error:
                expected = isinstance(error, GuardianError)
                cause = str(error) if expected else f"a reading failed: {type(error).__name__}"
                current = Snapshot(sampled_at=previous.sampled_at, failure=cause)
                due = time.monotonic() + self._period
            self.latest = self._with_events(current)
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
        errors += self._history_problem()
        sampled_at = time.monotonic() if fresh else previous.sampled_at
        return Snapshot(report, sampled_at, budgets=throttle["topics"], notes=notes, errors=errors)

    def _poll_focus(self) -> GroupReading | None:
        if (name := self._focus) is None:
            return None
        report = self._source.report([name], self._topics, history=_CHART_POINTS)
        # The name may also match other groups, as a pattern.
        group = next((group for group in report.groups if group.group == name), None)
        if group and self.watcher and self._span != SPANS[0]:
            query = {"group": name, "since": self._span, "points": _CHART_POINTS}
            chart = self.watcher.get("/api/v1/history/group", query)
            times = (chart["start"] + cell * chart["step"] for cell in range(chart["count"]))
            values = (chart[column] for column in ("lag", "age", "produce_rate", "drain_rate"))
            group.history = list(map(Point, times, *values))
        return group

    def _history_problem(self) -> list[str]:
        with suppress(GuardianError):  # An older watcher has no history.
            if self.watcher and (problem := self.watcher.get("/api/v1/history", {})["problem"]):
                return [problem]
        return []

    def _with_events(self, snapshot: Snapshot) -> Snapshot:
        """A watcher has them even while it has no readings."""
        if not (self.watcher and self._wants_events):
            return snapshot
        query = {"group": self._groups, "topic": self._topics, "limit": _EVENTS}
        try:
            events = self.watcher.get("/api/v1/events", query).get("events", [])
        except GuardianError as error:
            return replace(snapshot, events=[], errors=list(dict.fromkeys([*snapshot.errors, str(error)])))
        return replace(snapshot, events=[event for event in events if not self._is_excluded(event)])

    def _is_excluded(self, event: dict[str, Any]) -> bool:
        group, topic, scope = event["group"], event["topic"], self._scope
        return bool((group and scope.excludes_group(group)) or (topic and scope.excludes_topic(topic)))
