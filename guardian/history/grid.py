"""Lays a time range out as cells of equal length, and picks the frames that each cell shows."""

import math
from collections import defaultdict
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple, Self

from guardian.history import sql
from guardian.history.frames import STEPS
from guardian.history.measures import Measure

MAX_CELLS = 2000


class Grid(NamedTuple):
    start: int
    step: int
    cells: int
    resolution: int  # The step of the frames that are read, where they are still kept.

    @classmethod
    def over(cls, since: float, until: float, cells: int, frames: int) -> Self:
        """At most `cells` cells, which take about `frames` frames at most to fill."""
        span = until - since
        least = max(1, span / (max(2, min(cells, MAX_CELLS)) - 1))
        fitting = max(step for step in STEPS if step <= least)
        affordable = min((step for step in STEPS if span / max(1, step) <= frames), default=STEPS[-1])
        unit = (resolution := max(fitting, affordable)) or 1
        step = math.ceil(least / unit) * unit
        first, last = int(since // step), int(until // step)
        return cls(first * step, step, last - first + 1, resolution)

    def frames(self, db: Connection, cluster: int, measure: Measure) -> dict[int, list[int]]:
        """The ids of each cell's frames. Coarser ones stand in for the time before the finer ones begin."""
        owner, end = (cluster, measure.name), self.start + self.cells * self.step
        owned, in_range = "cluster = ? AND measure = ?", "time >= ? AND since < ?"
        newest = f"frames INDEXED BY frames_to_merge WHERE {owned} AND step < ? AND NOT merged AND {in_range}"
        at_step = f"frames WHERE {owned} AND step = ? AND {in_range}"
        found = [
            frame
            for source in (newest, at_step)
            for frame in sql.select(db, "id, since, time", source, *owner, self.resolution, self.start, end)
        ]
        cells: defaultdict[int, list[int]] = defaultdict(list)
        for id_, _, time in found:
            if time < end:
                cells[self._cell(time)].append(id_)
        for id_, since, time in found:  # Samples may be further apart than cells.
            for cell in range(max(0, self._cell(since) + 1), min(self.cells, self._cell(time))):
                cells.setdefault(cell, [id_])
        oldest = f"(SELECT since FROM frames WHERE {owned} AND step = ? ORDER BY time LIMIT 1)"
        begins = float(end)
        for finer, step in pairwise(STEPS[STEPS.index(self.resolution) :]):
            begins = min([begins, *(since for (since,) in sql.select(db, "since", oldest, *owner, finer))])
            filled = set(cells)
            for id_, since, time in sql.select(
                db, "id, since, time", at_step, *owner, step, self.start, begins
            ):
                first = max(0, min(self._cell(since) + 1, self._cell(time)))
                for cell in set(range(first, min(self.cells, self._cell(min(time, begins)) + 1))) - filled:
                    cells[cell].append(id_)
        return cells

    def _cell(self, time: float) -> int:
        return int((time - self.start) // self.step)
