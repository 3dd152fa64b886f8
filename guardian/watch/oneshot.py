"""One report for `lag` and `check`. Rates need more than one sample, so it samples for a few seconds."""

import time
from collections.abc import Callable

from guardian.kafka.settings import Settings
from guardian.watch.analysis.partition_progress import INITIAL_STALL_TIMEOUT, is_old
from guardian.watch.readings import Report, Verdict
from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher

# Two commits give a rate, and Kafka's clients commit every five seconds by default.
_MAX_WINDOW = 10.5
_MIN_WINDOW = 5.0
_MIN_INTERVAL = 0.2

ProgressCallback = Callable[[str, float, float], None]  # Message, seconds so far, maximum seconds.


def one_shot_report(
    kafka: Settings, scope: Scope, window: float | None, age_budget: float, progress: ProgressCallback
) -> Report:
    """Sample for `window` seconds or, for None, until each group's rates are known or it has stalled."""
    duration = _MAX_WINDOW if window is None else window
    # The tracker's window also sets the shortest stall, which must be over by the last sample.
    with Watcher(kafka, scope, window=max(duration, 1.0), age_budget=age_budget) as watcher:
        sample_started = time.monotonic()
        report = first = watcher.read()
        started = sample_started if not duration else time.monotonic() - (time.time() - report.time)
        while duration and (report.groups or window):
            took = time.monotonic() - sample_started
            # Rest for as long as the sample took, or for the rest of _MIN_INTERVAL, but not past the window.
            time.sleep(max(0, min(max(_MIN_INTERVAL - took, took), started + duration - time.monotonic())))
            sample_started = time.monotonic()
            elapsed = sample_started - started
            progress("Sampling for rates", elapsed, duration)
            enough = window is None and elapsed >= _MIN_WINDOW and _has_all_rates(report)
            last = enough or elapsed >= duration
            report = watcher.read(ages=last)
            if last:
                break
        max_wait = INITIAL_STALL_TIMEOUT + 5
        while window is None and time.monotonic() - started < max_wait and may_have_stalled(first, report):
            progress("Waiting for a commit (--window 10s skips this)", time.monotonic() - started, max_wait)
            time.sleep(1)
            report = watcher.read()
        return report


def may_have_stalled(first: Report, last: Report) -> bool:
    """Whether a group has members and old records, and only time can tell a stall from rare commits."""
    positions = {
        (group.group, topic.topic, each.partition): (each.committed, each.finished)
        for group in first.groups
        for topic in group.topics
        for each in topic.partitions
    }
    return any(
        is_old(each, topic.max_age)
        and (each.lag or 0) > each.held
        and each.drain_rate is None
        and positions.get((group.group, topic.topic, each.partition)) == (each.committed, each.finished)
        for group in last.groups
        if group.verdict is Verdict.UNKNOWN and group.members != []
        for topic in group.topics
        for each in topic.partitions
    )


def _has_all_rates(report: Report) -> bool:
    """Whether every partition with records waiting has been seen to drain."""
    return not any(
        partition.lag and partition.lag > partition.held and not partition.drain_rate
        for group in report.groups
        if group.verdict is not Verdict.NO_MEMBERS
        for topic in group.topics
        for partition in topic.partitions
    )
