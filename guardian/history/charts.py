"""One cluster's history as the data of charts. docs/history.md has the JSON."""

from collections import defaultdict
from collections.abc import Collection
from sqlite3 import Connection
from typing import Any, NamedTuple

from guardian.history import frames, sql
from guardian.history.clusters import Identity
from guardian.history.grid import Grid
from guardian.history.measures import GROUPS, PARTITIONS, THROTTLE, Measure, SeriesKey, partitions_of
from guardian.history.storage import Storage
from guardian.patterns import matches_any
from guardian.watch.readings import Point, Report
from guardian.watch.scope import Names

_MAX_ROWS = 70_000  # That one answer reads, unless even hours are more. A larger one gets longer cells.
_PARTITIONS_IN_A_ROW = 4  # What reading a partition's byte costs, next to a row.
_RECENT = 3600.0
_POINT_COLUMNS = "lag", "age", "produce_rate", "drain_rate"

_Series = dict[SeriesKey, dict[str, list[Any]]]


class Span(NamedTuple):
    since: float
    until: float
    points: int


class Charts:
    def __init__(self, storage: Storage, identity: Identity) -> None:
        self._storage, self._identity = storage, identity

    def group(self, name: str, span: Span) -> dict[str, Any]:
        grid, series = self._read(GROUPS, GROUPS.columns, span, {(name, "")})
        return _axis(grid) | {"group": name} | series[name, ""]

    def trends(self, patterns: Names, span: Span) -> dict[str, Any]:
        return self._by_name("groups", GROUPS, ("lag", "age"), patterns, span)

    def throttle(self, patterns: Names, span: Span) -> dict[str, Any]:
        return self._by_name("topics", THROTTLE, THROTTLE.columns, patterns, span)

    def partitions(self, name: str, span: Span) -> dict[str, Any]:
        """A group has a series for each set of partitions that it has had."""
        layouts = {key: partitions_of(key[1]) for key in self._keys(PARTITIONS, span.since, name)}
        cost = max(map(len, layouts.values()), default=0) // _PARTITIONS_IN_A_ROW
        grid, series = self._read(PARTITIONS, PARTITIONS.columns, span, layouts, cost)
        rows: defaultdict[tuple[str, int], list[int | None]] = defaultdict(lambda: [None] * grid.cells)
        for key, columns in series.items():
            for cell, lags in enumerate(columns["lags"]):
                for partition, lag in zip(layouts[key], lags or (), strict=False):
                    row = rows[partition]
                    if (other := row[cell]) is None or (lag or 0) > other:
                        row[cell] = lag
        found = [{"topic": topic, "partition": n, "lag": rows[topic, n]} for topic, n in sorted(rows)]
        return _axis(grid) | {"group": name, "partitions": found}

    def fill(self, report: Report, most: int) -> None:
        """Give each group up to `most` points of its last hour. The last one is the report's own reading."""
        now = report.time

        def begins(db: Connection, cluster: int) -> float:
            recent = "frames WHERE cluster = ? AND measure = ? AND step IN (0, 10, 60, 600) AND time >= ?"
            first = db.execute(f"SELECT min(since) FROM {recent}", [cluster, GROUPS.name, now - _RECENT])
            return max(now - _RECENT, first.fetchone()[0] or now)

        span = Span(min([now, *self._storage.read(self._identity, begins)]), now, most)
        grid, series = self._read(
            GROUPS, _POINT_COLUMNS, span, {(group.group, "") for group in report.groups}
        )
        times = [float(grid.start + cell * grid.step) for cell in range(1, grid.cells)][: most - 1]
        for group in report.groups:
            points = list(map(Point, times, *series[group.group, ""].values()))
            known = [index for index, point in enumerate(points) if point.lag is not None]
            group.history = points[known[0] :] if known else []
            group.history.append(Point(now, group.lag, group.age, group.produce_rate, group.drain_rate))

    def _by_name(
        self, label: str, measure: Measure, columns: Collection[str], patterns: Names, span: Span
    ) -> dict[str, Any]:
        keys = {
            key for key in self._keys(measure, span.since) if not patterns or matches_any(key[0], patterns)
        }
        grid, series = self._read(measure, columns, span, keys)
        return _axis(grid) | {label: {name: series[name, layout] for name, layout in sorted(series)}}

    def _keys(self, measure: Measure, since: float, name: str | None = None) -> set[SeriesKey]:
        def find(db: Connection, cluster: int) -> list[list[str]]:
            source = "series WHERE cluster = ? AND measure = ? AND used >= ? AND name = coalesce(?, name)"
            oldest = since - frames.SERIES_REFRESH - frames.STEPS[-1]
            return sql.select(db, "name, layout", source, cluster, measure.name, oldest, name)

        return {(row[0], row[1]) for rows in self._storage.read(self._identity, find) for row in rows}

    def _read(
        self,
        measure: Measure,
        columns: Collection[str],
        span: Span,
        keys: Collection[SeriesKey],
        cost: int = 0,
    ) -> tuple[Grid, _Series]:
        """Only the series that have a point in the span, but any other that is asked of the result is blank."""
        grid = Grid.over(*span, _MAX_ROWS // max(1, cost, len(keys)))
        series: _Series = defaultdict(lambda: {column: [None] * grid.cells for column in columns})

        def read(db: Connection, cluster: int) -> None:
            owned = "series WHERE cluster = ? AND measure = ?"
            known = sql.select(db, "id, name, layout", owned, cluster, measure.name)
            chosen = {id_: (name, layout) for id_, name, layout in known if (name, layout) in keys}
            few = (
                chosen if 4 * len(chosen) < len(known) else None
            )  # Otherwise it is quicker to read them all.
            rows = frames.merged(db, measure, grid.frames(db, cluster, measure), columns, few)
            for position, column in enumerate(columns, 2):
                shown = measure.columns[column].shown
                for row in rows:
                    if row[position] is not None and (key := chosen.get(row[1])):
                        series[key][column][row[0]] = shown(row[position])

        self._storage.read(self._identity, read)
        return grid, series


def _axis(grid: Grid) -> dict[str, Any]:
    return {"start": grid.start, "step": grid.step, "count": grid.cells}
