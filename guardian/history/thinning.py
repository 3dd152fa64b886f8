"""Merges frames into coarser ones, and deletes what is too old or does not fit."""

import json
from collections import defaultdict
from itertools import pairwise
from sqlite3 import Connection

from guardian.history import frames, sql
from guardian.history.events import KINDS
from guardian.history.frames import SERIES_REFRESH, STEPS
from guardian.history.measures import MEASURES

MAX_FRAMES = 10_080  # At each resolution. It is seven days of minutes.
_BYTES_FOR_AN_EVENT = 20_000  # Of the file's size, for each event of one kind. All kinds take about 5%.

_Counts = list[tuple[int, int, str, int]]  # Frames that may be deleted, with their cluster, measure and step.


def merge(db: Connection, now: float) -> None:
    """Make a frame of each step that has ended, from the finer ones. Those stay until they are deleted."""
    for finer, step in pairwise(STEPS):
        runs: defaultdict[tuple[int, str, int], list[list[tuple[int, float, float]]]] = defaultdict(list)
        waiting = "frames INDEXED BY frames_to_merge WHERE step = ? AND NOT merged"
        for time, since, id_, *owner in sorted(
            sql.select(db, "time, since, id, cluster, measure", waiting, finer)
        ):
            if time // step != now // step:
                found = runs[owner[0], owner[1], time // step]
                if not found or since - found[-1][-1][2] > step / 10:  # No frame spans a gap.
                    found.append([])
                found[-1].append((id_, since, time))
        for (cluster, name, _), found in runs.items():
            for run in found:
                frames.merge(db, cluster, MEASURES[name], step, run)


def expire(db: Connection, before: float, max_size: int) -> None:
    """Delete what is older than `before`, and the oldest frames and events where there are too many."""
    _delete(db, sql.select(db, "id", "frames WHERE time < ?", before))
    _keep_newest(db, _counts(db), MAX_FRAMES)
    db.execute("DELETE FROM events WHERE time < ?", [before])
    for kind in KINDS:  # By kind, so that a storm of rebalances does not push the verdicts out.
        surplus = "SELECT id FROM events WHERE kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        db.execute(f"DELETE FROM events WHERE id IN ({surplus})", [kind, max_size // _BYTES_FOR_AN_EVENT])
    db.execute("DELETE FROM series WHERE used < (SELECT min(since) FROM frames) - ?", [2 * SERIES_REFRESH])


def shrink(db: Connection, size: int) -> None:
    """Delete the oldest frames of the resolution that has the most, until the data fits in `size` bytes.

    A coarser one has fewer frames for the same time, so detail goes before any time is forgotten.
    """
    while (used := _used_bytes(db)) > size:
        if counts := _counts(db):
            most = max(count * MEASURES[measure].weight for count, _, measure, _ in counts)
            _keep_newest(db, counts, int(most * max(0.5, 0.995 * size / used)))
        elif oldest := sql.select(db, "id", "(SELECT id FROM frames ORDER BY time LIMIT 1)"):
            _delete(db, oldest)  # So many groups that even the frames which wait to be merged do not fit.
        elif not db.execute("DELETE FROM events WHERE id IN (SELECT id FROM events LIMIT 100)").rowcount:
            return


def _used_bytes(db: Connection) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pages}").fetchone()[0])


def _counts(db: Connection) -> _Counts:
    query = "SELECT count(*), cluster, measure, step FROM frames WHERE merged GROUP BY 2, 3, 4"
    return db.execute(query).fetchall()


def _keep_newest(db: Connection, counts: _Counts, most: int) -> None:
    chosen = "cluster = ? AND measure = ? AND step = ? AND merged ORDER BY time LIMIT ?"
    oldest = f"(SELECT id FROM frames WHERE {chosen})"
    for count, cluster, measure, step in counts:
        if (surplus := count - most // MEASURES[measure].weight) > 0:
            _delete(db, sql.select(db, "id", oldest, cluster, measure, step, surplus))


def _delete(db: Connection, rows: list[list[int]]) -> None:
    ids = [json.dumps([id_ for (id_,) in rows])]
    for table, column in *((each.table, "frame") for each in MEASURES.values()), ("frames", "id"):
        db.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", ids)
