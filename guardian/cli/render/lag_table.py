"""A report as lines of text. A name that does not fit its column gets a line of its own, and is never cut."""

import textwrap
from collections.abc import Iterator

import click
from rich.cells import cell_len, chop_cells, set_cell_size

from guardian.text import printable
from guardian.watch import formatting
from guardian.watch.readings import GroupReading, PartitionReading, Report, Totals, Verdict

COLOURS = {
    Verdict.LOSING_DATA: "red",
    Verdict.STALLED: "red",
    Verdict.FALLING_BEHIND: "yellow",
    Verdict.NO_MEMBERS: "yellow",
    Verdict.REWOUND: "magenta",
    Verdict.UNKNOWN: "white",
    Verdict.CATCHING_UP: "cyan",
    Verdict.HEALTHY: "green",
}
_HEADINGS = "LAG", "AGE", "IN/S", "OUT/S", "GROWTH"
_NUMBERS = "{:>7}{:>8}{:>7}{:>7}{:>8}"
_NUMBERS_WIDTH = 37
_VERDICT_WIDTH = 14
_KIND_WIDTH = 10  # The column is left out while every group is classic.
_MAX_DETAILED = 10  # With more groups than this, only those that need attention get details.


def lines(report: Report, width: int, *, partitions: bool) -> Iterator[str]:
    kind_width = _KIND_WIDTH if any(group.kind not in (None, "classic") for group in report.groups) else 0
    available = max(12, width - _NUMBERS_WIDTH - _VERDICT_WIDTH - kind_width - 2)
    longest = max(cell_len(printable(group.group)) for group in report.groups)
    name_width = min(available, max(longest, 27 if partitions else 16))
    left = name_width + 2 + kind_width + _VERDICT_WIDTH
    headings = f"{'GROUP':{name_width}}  {_kind('KIND', kind_width)}{'VERDICT':{_VERDICT_WIDTH}}"
    yield click.style(headings + _NUMBERS.format(*_HEADINGS), bold=True)
    for group in report.groups:
        *above, name = _fit(printable(group.group), name_width, width)
        yield from (click.style(line, bold=True) for line in above)
        verdict = click.style(f"{group.verdict.label:{_VERDICT_WIDTH}}", fg=COLOURS[group.verdict])
        yield f"{click.style(name, bold=True)}  {_kind(group.kind, kind_width)}{verdict}{_numbers(group)}"
        if partitions or len(report.groups) <= _MAX_DETAILED or _needs_attention(group):
            yield from _details(group, left, width, partitions)


def _kind(kind: str | None, width: int) -> str:
    return set_cell_size(printable(kind or formatting.UNKNOWN), width - 2) + "  " if width else ""


def _needs_attention(group: GroupReading) -> bool:
    if group.verdict is Verdict.HEALTHY:
        return any(partition.held for topic in group.topics for partition in topic.partitions)
    return group.lag != 0 or group.verdict is not Verdict.NO_MEMBERS


def _details(group: GroupReading, left: int, width: int, partitions: bool) -> Iterator[str]:
    topic_rows = partitions or len(group.topics) > 1
    prefix = "" if topic_rows or not group.topics else f"{group.topics[0].topic}: "
    evidence = printable(prefix + group.evidence)
    yield from textwrap.wrap(
        evidence, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
    if len(group.history) > 1 and (peak := max(point.lag or 0 for point in group.history)):
        span = formatting.duration(group.history[-1].time - group.history[0].time)
        chart = formatting.sparkline([point.lag for point in group.history])
        yield f"  {chart} lag over the last {span}, up to {formatting.count(peak)}"
    for topic in group.topics if topic_rows else ():
        rows: list[tuple[str, Totals | PartitionReading]] = [(printable(topic.topic), topic)]
        rows += [(f"{p.partition:>4}  {_offsets(p)}", p) for p in topic.partitions if partitions]
        for label, reading in rows:
            *above, name = _fit(f"  {label}", left, width)
            yield from (*above, name + _numbers(reading))


def _fit(name: str, name_width: int, width: int) -> list[str]:
    """The row's first cell, preceded by extra lines for the name if it does not fit."""
    if cell_len(name) <= name_width:
        return [name + " " * (name_width - cell_len(name))]
    return [*chop_cells(name, width), " " * name_width]


def _offsets(partition: PartitionReading) -> str:
    at = "no commit" if partition.committed is None else f"at {partition.committed}"
    end = "" if partition.end is None else f" of {partition.end}"
    notes = {", stalled": partition.stalled_for, ", lost data": partition.lost > 1, ", held": partition.held}
    return at + end + "".join(note for note, applies in notes.items() if applies)


def _numbers(reading: Totals | PartitionReading) -> str:
    return _NUMBERS.format(
        formatting.count(reading.lag),
        formatting.age(reading.age, reading.age_estimated),
        formatting.rate(reading.produce_rate),
        formatting.rate(reading.drain_rate),
        formatting.growth(reading.growth),
    )
