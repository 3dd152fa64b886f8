"""The text and charts around the tables. All of it is `Text`, so no name can become markup."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from guardian.cli.render.chart import Chart, Series
from guardian.cli.render.lag_table import COLOURS
from guardian.cli.top.columns import Budget, GroupRow, enforced, format_budget
from guardian.cli.top.layout import shorten
from guardian.cli.top.poller import Snapshot
from guardian.text import printable
from guardian.watch import formatting
from guardian.watch.readings import GroupReading, Verdict

_MIN_CHART_SECONDS = 30.0


def title(snapshot: Snapshot, address: str, sample_age: float | None, width: int) -> Text:
    """`sample_age` is the time since the last new sample, and is given only if that is stale."""
    if snapshot.report is None:
        state = Text("no readings", "bold red" if snapshot.sampled_at else "dim")
    elif sample_age:
        state = Text(f"no new sample for {formatting.duration(sample_age)}", "bold yellow")
    else:
        state = Text(f"as of {datetime.fromtimestamp(snapshot.report.time):%H:%M:%S}", "dim")
    available = max(1, width - len(state) - 15)
    line = Text.assemble(("guardian top  ", "bold"), (shorten(printable(address), available), "dim"))
    line.truncate(available + 15, pad=True)
    return line + state


def counts_line(snapshot: Snapshot) -> Text:
    if snapshot.report is None:
        return Text()
    groups = snapshot.report.groups
    counts = Counter(group.verdict for group in groups)
    parts = [Text(_plural(len(groups), "group"), "bold")]
    if throttled := enforced(snapshot.budgets):
        parts.append(Text(f"{_plural(len(throttled), 'topic')} throttled", "bold cyan"))
    parts += [Text(f"{counts[each]:,} {each.label}", COLOURS[each]) for each in Verdict if counts[each]]
    return Text("  ").join(parts)


def error_banner(snapshot: Snapshot, sample_age: float | None) -> Text:
    if snapshot.failure and snapshot.sampled_at:
        since = formatting.duration(sample_age)
        return Text(f"No readings for {since}: {printable(snapshot.failure)}", "bold red")
    if snapshot.failure:
        return Text(f"No readings yet: {printable(snapshot.failure)}", "yellow")
    if not snapshot.errors:
        return Text()
    more = f"{len(snapshot.errors):,} errors (e lists them): " * (len(snapshot.errors) > 1)
    return Text(more + printable(snapshot.errors[0]), "yellow")


def group_details(row: GroupRow) -> Text:
    """The group's name and verdict, the evidence for it, and its budget."""
    group = row.reading
    heading = Text.assemble(
        (printable(group.group), "bold"),
        (f"  {group.verdict.label}", f"bold {COLOURS[group.verdict]}"),
        ("  " + " · ".join(_facts(group)), "dim"),
    )
    throttle = _throttle_line(row.budget) if row.budget else Text()
    return Text("\n").join([heading, Text(printable(group.evidence)), throttle])


def charts(group: GroupReading, height: int) -> RenderableType:
    points = group.history
    if not points:
        return Group()
    times = [point.time for point in points]
    length = max(_MIN_CHART_SECONDS, times[-1] - times[0])
    span, ticks = (times[-1] - length, times[-1]), [f"-{formatting.duration(length)}", "now"]
    lags = [Series("", [point.lag for point in points], "yellow", "area")]
    ages = [Series("", [point.age for point in points], "magenta", "area")]
    ceiling = 1.0
    if group.max_age:
        label = f"max {formatting.duration(group.max_age)}"
        ages.append(Series(label, [group.max_age] * len(points), "red", "guide"))
        # Scale to max_age only once the age is near it. Otherwise the chart would be flat.
        if any((point.age or 0) > group.max_age / 5 for point in points):
            ceiling = group.max_age
    rates = [
        Series(f"in {formatting.rate(group.produce_rate)}", [p.produce_rate for p in points], "yellow"),
        Series(f"out {formatting.rate(group.drain_rate)}", [p.drain_rate for p in points], "green"),
    ]
    age = f"Age {formatting.age(group.age, group.age_estimated)}"
    grid = Table.grid(expand=True, padding=(0, 1))
    for ratio in 7, 7, 9:
        grid.add_column(ratio=ratio)
    grid.add_row(
        Chart(f"Lag {formatting.count(group.lag)}", times, span, lags, formatting.count, height, ticks, 10),
        Chart(age, times, span, ages, formatting.duration, height, ticks, ceiling, (1, 60, 3600, 86400)),
        Chart("Rate", times, span, rates, formatting.count, height, ticks, 10),
    )
    return grid


def tabs(group: GroupReading, current: str) -> Text:
    members = formatting.UNKNOWN if group.members is None else f"{len(group.members):,}"
    counts = {"partitions": f"{sum(len(topic.partitions) for topic in group.topics):,}", "members": members}
    return Text(" ").join(
        Text(f" {name.capitalize()} {count} ", "bold reverse" if name == current else "dim")
        for name, count in counts.items()
    )


def _facts(group: GroupReading) -> Iterator[str]:
    if group.kind:
        yield f"{printable(group.kind)} group"
    yield formatting.listing([topic.topic for topic in group.topics], 2) or "no topics"
    if group.members:
        yield _plural(len(group.members), "member")
    if group.state not in (None, "stable", "empty"):
        yield printable(str(group.state))
    if group.skew and group.skew >= 2:
        yield f"skew {group.skew:.1f}x"


def _throttle_line(budget: Budget) -> Text:
    topic = printable(budget["topic"])
    if budget["budget"] is None:
        return Text(f"{topic} is protected, and not throttled now.", "dim")
    verb = "is" if enforced([budget]) else "would be"
    demand, refused = formatting.rate(budget["demand"]), formatting.rate(budget["refused"])
    rates = f"producers offer {demand}/s, and {refused}/s are refused"
    cause = rates if budget["producers"] else "no producer reports that it obeys"
    return Text(f"{topic} {verb} throttled to {format_budget(budget)}: {cause}.", "cyan")


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
