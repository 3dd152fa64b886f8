"""The demo's plain-text output: the introduction, the table that a pipe gets, and the summary."""

import textwrap
from collections.abc import Callable, Iterator

from guardian.cli.demo.cluster import PARTITIONS, DemoCluster
from guardian.cli.demo.shop import CALM_RATE, CALM_SECONDS, CAPACITY, MAX_AGE, OVERLOAD_RATE, POOL_SIZE
from guardian.cli.demo.timeline import STEPS, Timeline
from guardian.text import printable
from guardian.watch import formatting

FULL_RUN = 60.0

_ROW_INTERVAL = 2.0
_ROW = "{:>5}{:>9}{:>9}{:>9}{:>9}{:>7}{:>6}{:>9}{:>8}{:>8}"
_HEADINGS = "TIME", "OFFERED", "WRITTEN", "REFUSED", "DRAINED", "LAG", "AGE", "POOL", "PAUSED", "BUDGET"


def format_time(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def introduction(cluster: DemoCluster) -> str:
    return _wrap(
        f"Guardian's real producer, consumer and watcher, on {printable(cluster.description)}, under names that start "
        f"with {cluster.prefix}. Orders come in at {CALM_RATE}/s, and after {CALM_SECONDS:g}s at {OVERLOAD_RATE:,}/s. "
        f"The consumer's simulated database takes {CAPACITY}/s. No order should wait over {MAX_AGE:g}s (max_age)."
    )


class Table:
    """A row every two seconds, with milestones and errors between the rows."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._rows = self._milestones_written = 0
        self._error: str | None = None

    def show(self, timeline: Timeline) -> None:
        now, rate = timeline.now, timeline.rate(_ROW_INTERVAL - 0.1)
        if len(timeline.measurements) == 1:
            self._write("\n" + _ROW.format(*_HEADINGS))
        if now.at // _ROW_INTERVAL > self._rows:
            self._rows = int(now.at // _ROW_INTERVAL)
            rates = [f"{formatting.rate(value)}/s" for value in rate]
            consumer = f"{now.pool}/{POOL_SIZE}", f"{now.paused}/{PARTITIONS}"
            budget = "none" if now.budget is None else f"{formatting.rate(now.budget)}/s"
            backlog = formatting.count(now.lag), formatting.duration(now.age)
            self._write(_ROW.format(format_time(now.at), *rates, *backlog, *consumer, budget))
        for milestone in timeline.milestones[self._milestones_written :]:
            self._write(f"{format_time(milestone.at):>5}  {milestone.step.capitalize()}: {milestone.text}")
        if now.error and now.error != self._error:
            self._write(f"{format_time(now.at):>5}  Error: {printable(now.error)}")
        self._milestones_written, self._error = len(timeline.milestones), now.error


def summary(timeline: Timeline) -> Iterator[str]:
    if len(timeline.measurements) < 2:
        yield "Stopped before anything was measured."
        return
    now = timeline.now
    offered, written, refused, drained = (f"{total:,.0f}" for total in now.totals)
    yield f"Measured in {formatting.duration(now.at)}"
    yield f"  Producer  {offered} offered, {written} written, {refused} refused"
    connections = f"at most {timeline.peak_pool} of {POOL_SIZE} connections"
    yield f"  Consumer  {drained} drained, {now.pauses:,} partition pauses, {connections}"
    yield f"  Lag       peak {formatting.count(timeline.peak_lag)}, last {formatting.count(now.lag)}"
    peak_age, last_age = formatting.duration(timeline.peak_age), formatting.duration(now.age)
    yield f"  Age       peak {peak_age}, last {last_age}, max_age {MAX_AGE:g}s"
    if throttled := timeline.reached("throttled"):
        budget = "none" if now.budget is None else f"{formatting.rate(now.budget)}/s"
        yield f"  Throttle  engaged at {format_time(throttled.at)}, last budget {budget}"
    else:
        yield "  Throttle  not engaged"
    if now.error:
        yield f"  Error     {printable(now.error)}"
    yield ""
    if now.unthrottled_lag:
        yield _wrap(f"Without the throttle the lag would be {now.unthrottled_lag:,.0f}, and growing.")
    if missing := [step for step in STEPS if not timeline.reached(step)]:
        hint = f" A full run takes {FULL_RUN:g}s." if now.at < FULL_RUN else ""
        yield _wrap(f"Not seen in this run: {', '.join(missing)}.{hint}")


def _wrap(text: str) -> str:
    return textwrap.fill(text, 79, break_on_hyphens=False, break_long_words=False)
