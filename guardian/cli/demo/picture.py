"""The demo as one screen: the loop with its readings, four charts, and the story so far."""

from collections.abc import Iterator
from functools import partial

from rich.cells import set_cell_size
from rich.text import Text

from guardian.cli.demo.lines import clock
from guardian.cli.demo.shop import CAPACITY, MAX_AGE, POOL_SIZE, RUSH_RATE
from guardian.cli.demo.stage import PARTITIONS
from guardian.cli.demo.story import KEPT, STEPS, Story
from guardian.cli.render.chart import Chart, Series, Tint
from guardian.text import printable
from guardian.watch import formatting

SMALLEST = 80, 14  # Columns and lines.

_WIDEST = 180
_TALLEST_CHART = 15
_TITLES = "Rate", "Age", "Pool", "Lag"
_LONG_TITLES = "Records/s", "Age of the oldest record", "Connections in use", "Lag in records"
_COLOURS = {
    "calm": "green",
    "overload": "red",
    "pool full": "blue",
    "lag climbs": "yellow",
    "paused": "magenta",
    "throttled": "cyan",
    "settled": "green",
}


def draw(story: Story, place: str, seconds: float, width: int, height: int) -> Text:
    """It fits `width` and `height`. A low terminal loses the diagram first, and then two of the charts."""
    width = min(width, _WIDEST)
    head = [_title(story, place, seconds, width), *(_loop(story, width) if height >= 22 else ())]
    foot = [_steps(story), *_events(story, len(STEPS) if height >= 36 else 2)]
    air = [Text()] if height >= 30 else []
    room = height - len(head) - len(foot) - 3 * len(air)
    lower = min(_TALLEST_CHART, room // 2) if room >= 12 else 0
    rates, age, pool, lag = _charts(story, seconds, width, (min(_TALLEST_CHART, room - lower), lower))
    body = [*_side_by_side(rates, age, width), *air, *(_side_by_side(pool, lag, width) if lower else ())]
    lines = [*head, *air, *body, *air, *foot][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _title(story: Story, place: str, seconds: float, width: int) -> Text:
    right = f"  {clock(story.now.at)} of {clock(seconds)}" + " · Ctrl-C stops" * (story.now.at < seconds)
    where = set_cell_size(f" on {printable(place)}", max(0, width - 13 - len(right)))
    return Text.assemble(("guardian demo", "bold"), (where + right, "dim"))


def _loop(story: Story, width: int) -> Iterator[Text]:
    now, rate = story.now, story.rates[-1]
    gap = " " * next(gap for gap in range(3, 7) if (width - 3 * gap) % 4 == 0)
    inner = max(8, (width - 3 * len(gap)) // 4 - 4)

    def reading(label: str, value: str, style: str = "") -> Text:
        return Text.assemble(label, (value.rjust(inner - len(label)), f"bold {style}"))

    used = round(inner * now.pool / POOL_SIZE)
    boxes = {
        "producer": (
            reading("offers", f"{formatting.rate(rate.offered)}/s"),
            reading("refuses", f"{formatting.rate(rate.refused)}/s", "red" if rate.refused else ""),
        ),
        "topic": (reading("lag", formatting.count(now.lag)), reading("age", formatting.duration(now.age))),
        "consumer": (
            reading("drains", f"{formatting.rate(rate.drained)}/s", "green"),
            reading("paused", f"{now.paused}/{PARTITIONS}", "magenta" if now.paused else ""),
        ),
        "database": (
            reading("pool", f"{now.pool}/{POOL_SIZE}"),
            Text.assemble(("━" * used, "blue"), ("─" * (inner - used), "dim")),
        ),
    }
    side = inner + 2
    yield Text(gap).join(
        Text.assemble(("╭─ ", "dim"), (name, "bold"), (" ".ljust(side - 2 - len(name), "─") + "╮", "dim"))
        for name in boxes
    )
    for row, joint in enumerate(("▶".rjust(len(gap), "─"), gap)):
        sides = (Text.assemble(("│ ", "dim"), box[row], (" │", "dim")) for box in boxes.values())
        yield Text(joint).join(sides)
    # The way back runs from the topic's right corner to the producer's left.
    wire = "dim" if now.budget is None else "cyan"
    floor = "╰" + "─" * side + "╯"
    yield Text.assemble(
        (floor[:2], "dim"), ("▲", wire), (floor[3:] + gap + floor[:-3] + "┬" + floor[-2:], "dim"),
        (2 * (gap + floor), "dim"),
    )  # fmt: skip
    budget = " no budget " if now.budget is None else f" budget {formatting.rate(now.budget)}/s "
    reach = 2 * len(floor) + len(gap) - 6
    yield Text.assemble(
        ("  ╰" + budget.center(reach - 13, "─") + "◀─ ", wire), ("watcher", "bold"), (" ◀─╯", "dim"),
        (f"   verdict: {now.verdict.label}", "dim"),
    )  # fmt: skip


def _charts(story: Story, seconds: float, width: int, heights: tuple[int, int]) -> list[Chart]:
    """Rates and age for the upper row, and pool and lag for the lower."""
    moments = list(story.moments)
    times = [moment.at for moment in moments]
    end = max(min(seconds, KEPT), story.now.at)
    span = max(0.0, end - KEPT), end
    ticks = [clock(span[0]), clock((span[0] + end) / 2), clock(end)]

    def rate(name: str, colour: str) -> Series:
        pairs = zip(times, story.rates, strict=True)
        return Series(name, [getattr(rates, name) if at >= 1 else None for at, rates in pairs], colour)

    def area(name: str, colour: str) -> Series:
        return Series("", [getattr(moment, name) for moment in moments], colour, "area")

    rates = [rate("offered", "red"), rate("written", "yellow"), rate("drained", "green")]
    ages = [area("age", "yellow"), Series("max_age", [MAX_AGE] * len(moments), "red", "guide")]
    unthrottled = [moment.unthrottled_lag for moment in moments]
    lags = [area("lag", "yellow"), Series("without the throttle", unthrottled, "red", "guide")]
    throttled = Tint("throttled", [moment.budget is not None for moment in moments], "cyan")
    paused = Tint("partitions paused", [moment.paused > 0 for moment in moments], "magenta")

    titles = _TITLES if width < 104 else _LONG_TITLES
    upper = partial(Chart, times=times, span=span, height=heights[0], ticks=() if heights[1] else ticks)
    lower = partial(Chart, times=times, span=span, height=heights[1], ticks=ticks, words=formatting.count)
    return [
        upper(titles[0], series=rates, words=formatting.count, ceiling=1.2 * RUSH_RATE),
        upper(titles[1], series=ages, words=formatting.duration, ceiling=MAX_AGE, tint=throttled),
        lower(titles[2], series=[area("pool", "blue")], ceiling=POOL_SIZE, tint=paused),
        lower(titles[3], series=lags, ceiling=CAPACITY * MAX_AGE, tint=throttled._replace(label="")),
    ]


def _side_by_side(left: Chart, right: Chart, width: int) -> Iterator[Text]:
    half = (width - 2) // 2
    for one, other in zip(left.lines(half), right.lines(half), strict=True):
        one.truncate(half, pad=True)
        yield Text("  ").join([one, other])


def _steps(story: Story) -> Text:
    steps = []
    for step in STEPS:
        style = _COLOURS[step] if story.told(step) else "dim"
        current = bool(story.events) and story.events[-1].step == step
        steps.append(Text(f" {step} ", f"bold reverse {style}" if current else style))
    return Text.assemble(("→", "dim")).join(steps)


def _events(story: Story, room: int) -> list[Text]:
    lines = [
        Text.assemble(
            (f"{clock(event.at):>5} ", "dim"),
            (f"{event.step.capitalize()}: ", f"bold {_COLOURS[event.step]}"),
            (event.text, "bold" if event is story.events[-1] else ""),
        )
        for event in story.events
    ]
    if story.now.trouble:
        lines.append(Text(f"      {printable(story.now.trouble)}", "bold red"))
    return [*lines[-room:], *(Text() for _ in range(room - len(lines)))]
