"""The demo's live screen: a diagram with the current readings, four charts, and the milestones so far."""

from collections.abc import Iterator
from functools import partial

from rich.cells import set_cell_size
from rich.text import Text

from guardian.cli.demo.cluster import PARTITIONS
from guardian.cli.demo.shop import CAPACITY, MAX_AGE, OVERLOAD_RATE, POOL_SIZE
from guardian.cli.demo.text import format_time
from guardian.cli.demo.timeline import HISTORY_SECONDS, STEPS, Timeline
from guardian.cli.render.chart import Chart, Highlight, Series
from guardian.text import printable
from guardian.watch import formatting

MIN_SIZE = 80, 14  # Columns and lines.

_MAX_WIDTH = 180
_MAX_CHART_HEIGHT = 15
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


def draw(timeline: Timeline, cluster_name: str, seconds: float, width: int, height: int) -> Text:
    """It fits `width` and `height`. A short terminal loses the diagram first, and then two of the charts."""
    width = min(width, _MAX_WIDTH)
    diagram = _diagram(timeline, width) if height >= 22 else ()
    head = [_title(timeline, cluster_name, seconds, width), *diagram]
    foot = [_steps(timeline), *_events(timeline, len(STEPS) if height >= 36 else 2)]
    spacer = [Text()] if height >= 30 else []
    room = height - len(head) - len(foot) - 3 * len(spacer)
    lower = min(_MAX_CHART_HEIGHT, room // 2) if room >= 12 else 0
    rates, age, pool, lag = _charts(timeline, seconds, width, (min(_MAX_CHART_HEIGHT, room - lower), lower))
    body = [*_side_by_side(rates, age, width), *spacer, *(_side_by_side(pool, lag, width) if lower else ())]
    lines = [*head, *spacer, *body, *spacer, *foot][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _title(timeline: Timeline, cluster_name: str, seconds: float, width: int) -> Text:
    elapsed = timeline.now.at
    right = f"  {format_time(elapsed)} of {format_time(seconds)}" + " · Ctrl-C stops" * (elapsed < seconds)
    where = set_cell_size(f" on {printable(cluster_name)}", max(0, width - 13 - len(right)))
    return Text.assemble(("guardian demo", "bold"), (where + right, "dim"))


def _diagram(timeline: Timeline, width: int) -> Iterator[Text]:
    now, rate = timeline.now, timeline.rates[-1]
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
    # The feedback arrow runs from the topic's right corner, through the watcher, to the producer's left.
    colour = "dim" if now.budget is None else "cyan"
    bottom = "╰" + "─" * side + "╯"
    yield Text.assemble(
        (bottom[:2], "dim"), ("▲", colour), (bottom[3:] + gap + bottom[:-3] + "┬" + bottom[-2:], "dim"),
        (2 * (gap + bottom), "dim"),
    )  # fmt: skip
    budget = " no budget " if now.budget is None else f" budget {formatting.rate(now.budget)}/s "
    arrow_width = 2 * len(bottom) + len(gap) - 6
    yield Text.assemble(
        ("  ╰" + budget.center(arrow_width - 13, "─") + "◀─ ", colour), ("watcher", "bold"), (" ◀─╯", "dim"),
        (f"   verdict: {now.verdict.label}", "dim"),
    )  # fmt: skip


def _charts(timeline: Timeline, seconds: float, width: int, heights: tuple[int, int]) -> list[Chart]:
    """Rates and age for the upper row, and pool and lag for the lower."""
    measurements = list(timeline.measurements)
    times = [each.at for each in measurements]
    end = max(min(seconds, HISTORY_SECONDS), timeline.now.at)
    span = max(0.0, end - HISTORY_SECONDS), end
    ticks = [format_time(span[0]), format_time((span[0] + end) / 2), format_time(end)]

    def rate(name: str, colour: str) -> Series:
        pairs = zip(times, timeline.rates, strict=True)
        return Series(name, [getattr(rates, name) if at >= 1 else None for at, rates in pairs], colour)

    def area(name: str, colour: str) -> Series:
        return Series("", [getattr(each, name) for each in measurements], colour, "area")

    rates = [rate("offered", "red"), rate("written", "yellow"), rate("drained", "green")]
    ages = [area("age", "yellow"), Series("max_age", [MAX_AGE] * len(measurements), "red", "guide")]
    unthrottled = [each.unthrottled_lag for each in measurements]
    lags = [area("lag", "yellow"), Series("without the throttle", unthrottled, "red", "guide")]
    throttled = Highlight("throttled", [each.budget is not None for each in measurements], "cyan")
    paused = Highlight("partitions paused", [each.paused > 0 for each in measurements], "magenta")

    titles = _TITLES if width < 104 else _LONG_TITLES
    count, duration = formatting.count, formatting.duration
    upper = partial(Chart, times=times, span=span, height=heights[0], ticks=() if heights[1] else ticks)
    lower = partial(Chart, times=times, span=span, height=heights[1], ticks=ticks, format_value=count)
    return [
        upper(titles[0], series=rates, format_value=count, ceiling=1.2 * OVERLOAD_RATE),
        upper(titles[1], series=ages, format_value=duration, ceiling=MAX_AGE, highlight=throttled),
        lower(titles[2], series=[area("pool", "blue")], ceiling=POOL_SIZE, highlight=paused),
        lower(titles[3], series=lags, ceiling=CAPACITY * MAX_AGE, highlight=throttled._replace(label="")),
    ]


def _side_by_side(left: Chart, right: Chart, width: int) -> Iterator[Text]:
    half = (width - 2) // 2
    for one, other in zip(left.lines(half), right.lines(half), strict=True):
        one.truncate(half, pad=True)
        yield Text("  ").join([one, other])


def _steps(timeline: Timeline) -> Text:
    steps = []
    for step in STEPS:
        style = _COLOURS[step] if timeline.reached(step) else "dim"
        current = bool(timeline.milestones) and timeline.milestones[-1].step == step
        steps.append(Text(f" {step} ", f"bold reverse {style}" if current else style))
    return Text.assemble(("→", "dim")).join(steps)


def _events(timeline: Timeline, room: int) -> list[Text]:
    lines = [
        Text.assemble(
            (f"{format_time(milestone.at):>5} ", "dim"),
            (f"{milestone.step.capitalize()}: ", f"bold {_COLOURS[milestone.step]}"),
            (milestone.text, "bold" if milestone is timeline.milestones[-1] else ""),
        )
        for milestone in timeline.milestones
    ]
    if timeline.now.error:
        lines.append(Text(f"      {printable(timeline.now.error)}", "bold red"))
    return [*lines[-room:], *(Text() for _ in range(room - len(lines)))]
