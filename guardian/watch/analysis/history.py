"""The last hour of each group: every recent sample, and older ones a quarter of a minute apart."""

import math
import threading
from array import array
from bisect import bisect_left
from dataclasses import fields

from guardian.watch.readings import Point, Report

SPAN = 3600.0
_RECENT = 60
_SPACING = 15.0
_WIDTH = len(fields(Point))


class History:
    """One thread adds, and any may read. Each group's points are in one flat array, with NaN for unknown."""

    def __init__(self) -> None:
        self._rows: dict[str, array[float]] = {}
        self._lock = threading.Lock()

    def add(self, report: Report) -> None:
        with self._lock:
            keep = {group.group for group in report.groups} | {error.group for error in report.errors}
            self._rows = {name: rows for name, rows in self._rows.items() if name in keep}
            for group in report.groups:
                rows = self._rows.setdefault(group.group, array("d"))
                values = report.time, group.lag, group.age, group.produce_rate, group.drain_rate
                rows.extend(math.nan if value is None else value for value in values)
                # The point that is no longer recent stays only if it is far enough from the one before it.
                leaving = len(rows) - (_RECENT + 1) * _WIDTH
                if leaving > 0 and rows[leaving] - rows[leaving - _WIDTH] < _SPACING:
                    del rows[leaving : leaving + _WIDTH]
                while abs(report.time - rows[0]) > SPAN:
                    del rows[:_WIDTH]

    def of(self, group: str, most: int) -> list[Point]:
        """Up to `most` points, spread evenly in time and ending with the latest."""
        with self._lock:
            rows = self._rows.get(group, array("d"))[:]
        times = rows[::_WIDTH]
        chosen = list(range(len(times)))
        if len(times) > most:
            step = (times[-1] - times[0]) / max(1, most - 1)
            wanted = (bisect_left(times, times[-1] - back * step) for back in range(most))
            chosen = sorted({min(index, len(times) - 1) for index in wanted})
        return [Point(times[i], *map(_known, rows[i * _WIDTH + 1 : (i + 1) * _WIDTH])) for i in chosen]


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
