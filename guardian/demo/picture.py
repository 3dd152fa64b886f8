"""The demo as one screen: the loop with its readings, four charts, and the story so far."""

from collections.abc import Iterator

from rich.cells import set_cell_size
from rich.text import Text

from guardian.chart import Chart, Series, Tint
from guardian.demo.lines import clock
from guardian.demo.shop import CAPACITY, MAX_AGE, POOL_SIZE, RUSH_RATE
from guardian.demo.stage import PARTITIONS
from guardian.demo.story import KEPT, STEPS, Story
from guardian.text import printable
from guardian.watch import words

SMALLEST = 76, 14  # Columns and lines.

_GAP = 3
_WIDEST = 180
_TALLEST_CHART = 15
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
    told = len(STEPS) if height >= 36 else 2
    foot = [_steps(story), *_events(story, told)]
    if height >= 30:
        head, foot = [*head, Text()], [Text(), *foot]
    room = height - len(head) - len(foot)
    upper = min(_TALLEST_CHART, (room + 1) // 2 if room >= 12 else room)
    lower = min(_TALLEST_CHART, room - upper)
    rates, age, pool, lag = _charts(story, seconds, upper, lower)
    body = [*_side_by_side(rates, age, width), *(_side_by_side(pool, lag, width) if lower >= 4 else ())]
    lines = [*head, *body, *foot][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _title(story: Story, place: str, seconds: float, width: int) -> Text:
    right = f"  {clock(story.now.at)} of {clock(seconds)} · Ctrl-C stops"
    where = set_cell_size(f" on {printable(place)}", max(0, width - 13 - len(right)))
    return Text.assemble(("guardian demo", "bold"), (where + right, "dim"))


def _loop(story: Story, width: int) -> Iterator[Text]:
    now, rate = story.now, story.rates[-1]
    inner = max(12, (width - 3 * _GAP) // 4 - 4)

    def reading(label: str, value: str, style: str = "") -> Text:
        return Text.assemble(label, (value.rjust(inner - len(label)), f"bold {style}"))

    used = round(inner * now.pool / POOL_SIZE)
    boxes = {
        "producer": (
            reading("offers", f"{words.rate(rate.offered)}/s"),
            reading("refuses", f"{words.rate(rate.refused)}/s", "red" if rate.refused else ""),
        ),
        "topic": (reading("lag", words.count(now.lag)), reading("age", words.duration(now.age))),
        "consumer": (
            reading("drains", f"{words.rate(rate.drained)}/s", "green"),
            reading("paused", f"{now.paused}/{PARTITIONS}", "magenta" if now.paused else ""),
        ),
        "database": (
            reading("pool", f"{now.pool}/{POOL_SIZE}"),
            Text.assemble(("━" * used, "blue"), ("─" * (inner - used), "dim")),
        ),
    }
    gap, side = " " * _GAP, inner + 2
    yield Text(gap).join(
        Text.assemble(("╭─ ", "dim"), (name, "bold"), (" ".ljust(side - 2 - len(name), "─") + "╮", "dim"))
        for name in boxes
    )
    for row, joint in enumerate(("──▶", gap)):
        sides = (Text.assemble(("│ ", "dim"), box[row], (" │", "dim")) for box in boxes.values())
        yield Text(joint).join(sides)
    # The way back runs from the topic's right corner to the producer's left.
    wire = "dim" if now.budget is None else "cyan"
    floor = "╰" + "─" * side + "╯"
    yield Text.assemble(
        (floor[:2], "dim"), ("▲", wire), (floor[3:] + gap + floor[:-3] + "┬" + floor[-2:], "dim"),
        (2 * (gap + floor), "dim"),
    )  # fmt: skip
    budget = " no budget " if now.budget is None else f" budget {words.rate(now.budget)}/s "
    reach = 2 * len(floor) + _GAP - 6
    yield Text.assemble(
        ("  ╰" + budget.center(reach - 13, "─") + "◀─ ", wire), ("watcher", "bold"), (" ◀─╯", "dim"),
        (f"   verdict: {now.verdict.label}", "dim"),
    )  # fmt: skip


def _charts(story: Story, seconds: float, upper: int, lower: int) -> tuple[Chart, Chart, Chart, Chart]:
    moments, rates = list(story.moments), list(story.rates)[1:]  # The first moment has no rate.
    times = [moment.at for moment in moments]
    end = max(min(seconds, KEPT), story.now.at)
    span = max(0.0, end - KEPT), end
    ticks = [clock(span[0]), clock((span[0] + end) / 2), clock(end)]
    upper_ticks = ticks if lower < 4 or upper >= 9 else ()
    throttled = [moment.budget is not None for moment in moments]

    flows = [
        Series("offered", [rate.offered for rate in rates], "red"),
        Series("drained", [rate.drained for rate in rates], "green"),
        Series("written", [rate.written for rate in rates], "cyan"),
    ]
    ages = [
        Series("", [moment.age for moment in moments], "yellow", "area"),
        Series("max_age", [MAX_AGE] * len(moments), "red", "guide"),
    ]
    lags = [
        Series("", [moment.lag for moment in moments], "yellow", "area"),
        Series(
            "without the throttle",
            [m.lag + m.totals.refused if m.lag is not None and m.totals.refused else None for m in moments],
            "red",
            "guide",
        ),
    ]
    pools = [Series("", [moment.pool for moment in moments], "blue", "area")]
    paused = Tint("partitions paused", [moment.paused > 0 for moment in moments], "magenta")
    affordable = CAPACITY * MAX_AGE
    return (
        Chart("/s", times[1:], span, flows, words.count, upper, upper_ticks, 1.2 * RUSH_RATE),
        Chart(
            "Age",
            times,
            span,
            ages,
            words.duration,
            upper,
            upper_ticks,
            MAX_AGE,
            tint=Tint("throttled", throttled, "cyan"),
        ),
        Chart("Pool", times, span, pools, words.count, lower, ticks, POOL_SIZE, tint=paused),
        Chart(
            "Lag", times, span, lags, words.count, lower, ticks, affordable, tint=Tint("", throttled, "cyan")
        ),
    )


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
    return Text("→", "dim").join(steps)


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
