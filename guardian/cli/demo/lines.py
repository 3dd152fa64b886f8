"""The demo as plain lines: its opening, a table for a pipe, and the summary."""

import textwrap
from collections.abc import Callable, Iterator

from guardian.cli.demo.shop import CALM_RATE, CALM_SECONDS, CAPACITY, MAX_AGE, POOL_SIZE, RUSH_RATE
from guardian.cli.demo.stage import PARTITIONS, Stage
from guardian.cli.demo.story import STEPS, Event, Story
from guardian.text import printable
from guardian.watch import formatting

FULL_RUN = 60.0

_EVERY = 2.0
_ROW = "{:>5}{:>9}{:>9}{:>9}{:>9}{:>7}{:>6}{:>9}{:>8}{:>8}"
_HEADINGS = "TIME", "OFFERED", "WRITTEN", "REFUSED", "DRAINED", "LAG", "AGE", "POOL", "PAUSED", "BUDGET"


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def opening(stage: Stage) -> str:
    return _wrap(
        f"Guardian's real producer, consumer and watcher, on {printable(stage.place)}, under names that start "
        f"with {stage.prefix}. Orders come in at {CALM_RATE}/s, and after {CALM_SECONDS:g}s at {RUSH_RATE:,}/s. "
        f"The consumer's simulated database takes {CAPACITY}/s. No order should wait over {MAX_AGE:g}s (max_age)."
    )


def sentence(event: Event) -> str:
    return f"{clock(event.at):>5}  {event.step.capitalize()}: {event.text}"


class Table:
    """A row every two seconds, with events and troubles between the rows."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._rows = self._told = 0
        self._trouble: str | None = None

    def show(self, story: Story) -> None:
        now, rate = story.now, story.rate(_EVERY - 0.1)
        if len(story.moments) == 1:
            self._write("\n" + _ROW.format(*_HEADINGS))
        if now.at // _EVERY > self._rows:
            self._rows = int(now.at // _EVERY)
            rates = [f"{formatting.rate(value)}/s" for value in rate]
            consumer = f"{now.pool}/{POOL_SIZE}", f"{now.paused}/{PARTITIONS}"
            budget = "none" if now.budget is None else f"{formatting.rate(now.budget)}/s"
            backlog = formatting.count(now.lag), formatting.duration(now.age)
            self._write(_ROW.format(clock(now.at), *rates, *backlog, *consumer, budget))
        for event in story.events[self._told :]:
            self._write(sentence(event))
        if now.trouble and now.trouble != self._trouble:
            self._write(f"{clock(now.at):>5}  Trouble: {printable(now.trouble)}")
        self._told, self._trouble = len(story.events), now.trouble


def summary(story: Story) -> Iterator[str]:
    if len(story.moments) < 2:
        yield "Stopped before anything was measured."
        return
    now = story.now
    offered, written, refused, drained = (f"{total:,.0f}" for total in now.totals)
    yield f"Measured in {formatting.duration(now.at)}"
    yield f"  Producer  {offered} offered, {written} written, {refused} refused"
    yield (
        f"  Consumer  {drained} drained, {now.pauses:,} partition pauses, "
        f"at most {story.peak_pool} of {POOL_SIZE} connections"
    )
    yield f"  Lag       peak {formatting.count(story.peak_lag)}, last {formatting.count(now.lag)}"
    yield f"  Age       peak {formatting.duration(story.peak_age)}, last {formatting.duration(now.age)}, max_age {MAX_AGE:g}s"
    if throttled := story.told("throttled"):
        budget = "none" if now.budget is None else f"{formatting.rate(now.budget)}/s"
        yield f"  Throttle  engaged at {clock(throttled.at)}, last budget {budget}"
    else:
        yield "  Throttle  not engaged"
    if now.trouble:
        yield f"  Trouble   {printable(now.trouble)}"
    yield ""
    if now.unthrottled_lag:
        yield _wrap(f"Without the throttle the lag would be {now.unthrottled_lag:,.0f}, and growing.")
    if missing := [step for step in STEPS if not story.told(step)]:
        hint = f" The whole story takes {FULL_RUN:g}s." if now.at < FULL_RUN else ""
        yield _wrap(f"Not seen in this run: {', '.join(missing)}.{hint}")


def _wrap(text: str) -> str:
    return textwrap.fill(text, 79, break_on_hyphens=False, break_long_words=False)
