"""Charts of values over time, drawn in characters for Rich and Textual."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from rich.console import Console, ConsoleOptions
from rich.text import Text

Values = Sequence[float | None]
Cell = tuple[str, str]  # A character and its style.

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
_DOTS = (0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08)  # By column, from the bottom up.
_LEGEND_SYMBOLS = {"area": "■", "line": "━", "guide": "━"}
_ROUND_STEPS = 1, 1.5, 2, 3, 4, 5, 6, 8, 10
_OUTAGE_RATIO = 4  # A gap between samples this many times longer than its neighbours is left blank.


class Series(NamedTuple):
    """A guide is a line that does not stretch the scale. `label` is for the legend, and may be empty."""

    label: str
    values: Values
    colour: str
    kind: Literal["area", "line", "guide"] = "line"


class Highlight(NamedTuple):
    """Another colour for the area, at the times for which `active` is true."""

    label: str
    active: Sequence[bool]
    colour: str


@dataclass(frozen=True)
class Chart:
    """Fills the width that it is given. `height` includes the title and the time axis."""

    title: str
    times: Sequence[float]  # Ascending, one for each value.
    span: tuple[float, float]
    series: Sequence[Series]
    format_value: Callable[[float], str]
    height: int
    ticks: Sequence[str] = ()  # Spread evenly under the chart. With none there is no time axis.
    ceiling: float = 1  # The top of the scale, unless a value is higher.
    units: Sequence[float] = (1,)  # A higher top is rounded up in the largest of these units that fits.
    highlight: Highlight | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in self.lines(options.max_width):
            line.no_wrap, line.overflow = True, "crop"
            yield line

    def lines(self, width: int) -> Iterator[Text]:
        rows, top = max(1, self.height - 1 - bool(self.ticks)), self._scale_top()
        labels = {0: self.format_value(0), rows - 1: self.format_value(top)}
        if rows >= 5 and rows % 2:  # With an even number, the middle falls between two rows.
            labels[rows // 2] = self.format_value(top / 2)
        margin = max(5, *map(len, labels.values()))
        columns = max(1, width - margin - 1)
        cells: list[list[Cell]] = [[(" ", "")] * columns for _ in range(rows)]
        for series in self.series:
            (self._draw_area if series.kind == "area" else self._draw_line)(cells, series, top)

        yield self._legend(width)
        for row in reversed(range(rows)):
            axis = f"{labels.get(row, ''):>{margin}}{'┤' if row in labels else '│'}"
            runs = groupby(cells[row], key=lambda cell: cell[1])
            yield Text.assemble((axis, "dim"), *(("".join(c for c, _ in run), style) for style, run in runs))
        if self.ticks:
            yield Text(" " * (margin + 1) + _time_axis(self.ticks, columns), "dim")

    def _scale_top(self) -> float:
        peak = max((v or 0 for s in self.series if s.kind != "guide" for v in s.values), default=0)
        if peak <= self.ceiling:
            return self.ceiling
        unit = max((unit for unit in self.units if unit <= peak), default=1)
        unit *= 10 ** math.floor(math.log10(peak / unit))
        return next((step * unit for step in _ROUND_STEPS if step * unit >= peak), peak)

    def _legend(self, width: int) -> Text:
        entries = [(_LEGEND_SYMBOLS[s.kind], s.colour, s.label) for s in self.series if s.label]
        if self.highlight and self.highlight.label:
            entries.append((_LEGEND_SYMBOLS["area"], self.highlight.colour, self.highlight.label))
        legend = Text.assemble((self.title, "bold"))
        for symbol, colour, label in entries:
            if len(legend) + len(label) + 4 <= width:
                legend.append_text(Text.assemble("  ", (symbol, colour), " ", label))
        return legend

    def _draw_area(self, cells: list[list[Cell]], series: Series, top: float) -> None:
        columns, highlight = len(cells[0]), self.highlight
        active = resample(self.times, highlight.active, self.span, columns) if highlight else [0] * columns
        for column, value in enumerate(resample(self.times, series.values, self.span, columns)):
            if value is not None:
                colour = highlight.colour if highlight and (active[column] or 0) >= 0.5 else series.colour
                eighths = max(1, round(value / top * 8 * len(cells)))  # Zero shows, unlike unknown.
                for row in range(math.ceil(eighths / 8)):
                    cells[row][column] = _EIGHTHS[min(8, eighths - 8 * row)], colour

    def _draw_line(self, cells: list[list[Cell]], series: Series, top: float) -> None:
        highest = 4 * len(cells) - 1
        previous = None
        for x, value in enumerate(resample(self.times, series.values, self.span, 2 * len(cells[0]))):
            if value is None or value > top:
                previous = None
                continue
            level = round(max(0, value) / top * highest)
            start = level if previous is None else previous + (level > previous) - (level < previous)
            for y in range(min(start, level), max(start, level) + 1):
                char, _ = cells[y // 4][x // 2]
                if char not in _EIGHTHS[1:]:  # An area stays in front.
                    dots = ord(char) if char != " " else _BRAILLE
                    cells[y // 4][x // 2] = chr(dots | _DOTS[x % 2][y % 4]), series.colour
            previous = level


def resample(times: Sequence[float], values: Values, span: tuple[float, float], count: int) -> Values:
    """The mean in each of `count` equal parts of `span`. A part with no sample is interpolated."""
    start, step = span[0], (span[1] - span[0]) / count
    edges = [bisect_left(times, start + index * step) for index in range(count)]
    edges.append(bisect_left(times, math.nextafter(span[1], math.inf)))
    parts: list[float | None] = []
    for index in range(count):
        first, last = edges[index], edges[index + 1]
        if first == last:
            parts.append(_interpolate(times, values, first, start + (index + 0.5) * step))
        else:
            known = [value for value in values[first:last] if value is not None]
            parts.append(sum(known) / len(known) if known else None)
    return parts


def _interpolate(times: Sequence[float], values: Values, after: int, time: float) -> float | None:
    if not 0 < after < len(times):
        return None
    left, right, step = values[after - 1], values[after], times[after] - times[after - 1]
    neighbours = [times[i] - times[i - 1] for i in (after - 1, after + 1) if 0 < i < len(times)]
    if left is None or right is None or step > _OUTAGE_RATIO * max(neighbours, default=step):
        return None
    return left + (right - left) * (time - times[after - 1]) / step


def _time_axis(ticks: Sequence[str], width: int) -> str:
    line = ""
    for index, tick in enumerate(ticks):
        part = index / max(1, len(ticks) - 1)
        line = line.ljust(round(part * (width - len(tick)))) + tick
    return line[:width]
