"""Frames in the database: adding one, and reading several as one."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from guardian.history import sql
from guardian.history.measures import Frame, Measure, SeriesKey

STEPS = (0, 10, 60, 600, 3600)  # The seconds that one frame stands for, at each resolution. 0 is one sample.
SERIES_REFRESH = 600.0  # How far `series.used` may be behind.

_CELL_BITS = 12


class FrameWriter:
    """Remembers the ids of series. Make a new one if a transaction is rolled back."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._ids: dict[tuple[int, str], dict[SeriesKey, int]] = {}
        self._refreshed = 0.0

    def add(self, cluster: int, frame: Frame) -> None:
        if abs(frame.time - self._refreshed) > SERIES_REFRESH:
            self._ids, self._refreshed = {}, frame.time
        ids = self._ids.setdefault((cluster, frame.measure.name), {})
        if new := frame.points.keys() - ids.keys():
            owner = cluster, frame.measure.name
            sql.insert(
                self._db,
                "series (cluster, measure, name, layout, used)",
                [(*owner, *key, frame.time) for key in sorted(new)],
                "ON CONFLICT (cluster, measure, name, layout) DO UPDATE SET used = max(used, excluded.used)",
            )
            just_used = "series WHERE cluster = ? AND measure = ? AND used >= ?"
            for id_, name, layout in sql.select(self._db, "id, name, layout", just_used, *owner, frame.time):
                ids[name, layout] = id_
        id_ = _new_frame(self._db, cluster, frame.measure, 0, frame.since, frame.time)
        rows = sorted((id_, ids[key], *values) for key, values in frame.points.items())
        sql.insert(self._db, frame.measure.table, rows)  # At the table's end, so few pages are written.


def merge(
    db: Connection, cluster: int, measure: Measure, step: int, run: Sequence[tuple[int, float, float]]
) -> None:
    """Make one frame at `step` from a run of finer ones, each given as its id, `since` and `time`."""
    new, ids = _new_frame(db, cluster, measure, step, run[0][1], run[-1][2]), [id_ for id_, _, _ in run]
    table, columns = measure.table, ", ".join(measure.columns)
    if len(ids) == 1:
        db.execute(
            f"INSERT INTO {table} SELECT ?, series, {columns} FROM {table} WHERE frame = ?", [new, *ids]
        )
    else:
        sql.insert(
            db, table, sorted((new, *row[1:]) for row in merged(db, measure, {0: ids}, measure.columns))
        )
    db.execute(f"UPDATE frames SET merged = 1 WHERE id IN ({','.join(map(str, ids))})")


def _new_frame(
    db: Connection, cluster: int, measure: Measure, step: int, since: float, time: float
) -> int | None:
    values = cluster, measure.name, step, since, time, step == STEPS[-1]
    return db.execute("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid


def merged(
    db: Connection,
    measure: Measure,
    cells: Mapping[int, Iterable[int]],
    columns: Collection[str],
    series: Collection[int] | None = None,
) -> list[list[Any]]:
    """Merge each cell's frames. A row is a cell, a series' id, and its values as they are stored."""
    pairs = [frame << _CELL_BITS | cell for cell, frames in cells.items() for frame in frames]
    merges = ", ".join(f"{measure.columns[name].merge} AS {name}" for name in columns)
    chosen = "" if series is None else f"WHERE series IN ({','.join(map(str, series))})"
    source = f"""(
        SELECT value & {(1 << _CELL_BITS) - 1} AS cell, series, {merges}
        FROM json_each(?) CROSS JOIN {measure.table} ON frame = value >> {_CELL_BITS}
        {chosen} GROUP BY cell, series
    )"""
    rows = sql.select(db, f"cell, series, {', '.join(columns)}", source, json.dumps(pairs))
    for position, name in enumerate(columns, 2):
        if stored := measure.columns[name].stored:
            for row in rows:
                row[position] = stored(row[position])
    return rows
