"""One report for a command that does not stay: a short run of samples, for the sake of the rates."""

import time
from collections.abc import Callable

from guardian.kafka.settings import Settings
from guardian.watch.readings import Report, Verdict
from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher

# Two commits give a rate, and Kafka's clients commit every five seconds by default.
LONGEST = 10.5
_SHORTEST = 5.0
_FINEST = 0.2


def sample_briefly(
    kafka: Settings,
    scope: Scope,
    window: float | None,
    age_budget: float,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Report:
    """Sample for `window` seconds or, for None, until every group's rates are known."""
    longest = LONGEST if window is None else window
    # The tracker's window also sets the wait before a stall, which must end within the last sample.
    with Watcher(kafka, scope, window=max(longest, 1.0), age_budget=age_budget) as watcher:
        began = time.monotonic()
        report = watcher.read()
        started = began if not longest else time.monotonic() - (time.time() - report.time)
        while longest and (report.groups or window):
            took = time.monotonic() - began
            time.sleep(max(0, min(max(_FINEST - took, took), started + longest - time.monotonic())))
            began = time.monotonic()
            elapsed = began - started
            progress(elapsed, longest)
            last = elapsed >= longest or (window is None and elapsed >= _SHORTEST and _settled(report))
            report = watcher.read(ages=last)
            if last:
                break
        return report


def _settled(report: Report) -> bool:
    """Whether a longer look would add nothing: no rate is missing, and no partition may yet prove stalled."""
    return not any(
        partition.lag and partition.lag > partition.held and not partition.drain_rate
        for group in report.groups
        if group.verdict is not Verdict.NO_MEMBERS
        for topic in group.topics
        for partition in topic.partitions
    )
