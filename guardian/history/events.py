"""Events, and how they are stored and found."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from guardian.history import sql
from guardian.patterns import matches_any
from guardian.watch.readings import Verdict
from guardian.watch.scope import Names, all_literal

KINDS = "verdict", "rebalance", "rewind", "loss", "budget", "override", "watcher"
MAX_LIMIT = 5000
_MAX_TEXT = 1000


class Event(NamedTuple):
    time: float
    kind: str
    group: str | None
    topic: str | None
    old: str | float | None
    new: str | float | None
    text: str

    @property
    def subject(self) -> tuple[str, str | None, str | None]:
        return self.kind, self.group, self.topic

    def as_json(self) -> dict[str, Any]:
        return dict(zip(("time", "kind", "group", "topic", "from", "to", "text"), self, strict=True))


class Selection(NamedTuple):
    """With both groups and topics, the topics add only the events that have no group."""

    since: float
    until: float
    groups: Names = ()
    topics: Names = ()
    kinds: Names = ()
    limit: int = 200


def add(db: Connection, cluster: int, events: Sequence[Event]) -> None:
    """A group's first verdict since the start is compared with its last stored one, and kept if it is news."""
    stored = (
        {e.group: e.new for e in latest(db, cluster, "verdict")}
        if any(map(_is_first_verdict, events))
        else {}
    )
    rows = []
    for event in events:
        if _is_first_verdict(event):
            event = event._replace(old=stored.get(event.group))
            if event.new == (event.old or Verdict.HEALTHY):
                continue
        if event.kind == "verdict":
            stored[event.group] = event.new
        rows.append((None, cluster, *event._replace(text=event.text[:_MAX_TEXT])))
    sql.insert(db, "events", rows)


def find(db: Connection, cluster: int, selection: Selection) -> list[Event]:
    """The newest, and one beyond the limit if there is one."""
    where = "cluster = ? AND time BETWEEN ? AND ?"
    values: list[object] = [cluster, selection.since, selection.until]
    if selection.kinds:
        where += " AND kind IN (SELECT value FROM json_each(?))"
        values.append(json.dumps(list(selection.kinds)))
    either = []
    for column, patterns in ("group_name", selection.groups), ("topic", selection.topics):
        if all_literal(patterns):
            either.append(f"{column} IN ({','.join('?' * len(patterns))})")
            values += patterns
        elif patterns:  # The names may be too many for parameters, and SQLite's JSON would cut one at a NUL.
            known = sql.select(
                db, "name", f"(SELECT DISTINCT {column} AS name FROM events WHERE {column} NOTNULL)"
            )
            names = [name.encode().hex().upper() for (name,) in known if matches_any(name, patterns)]
            either.append(f"{column} NOTNULL AND hex({column}) IN (SELECT value FROM json_each(?))")
            values.append(json.dumps(names))
    if either:
        where += f" AND ({' OR group_name ISNULL AND '.join(either)})"
    newest = f"(SELECT * FROM events WHERE {where} ORDER BY time DESC, id DESC LIMIT ?)"
    rows = sql.select(
        db, "id, time, kind, group_name, topic, old, new, text", newest, *values, selection.limit + 1
    )
    return [Event(*row[1:]) for row in sorted(rows, key=lambda row: (row[1], row[0]), reverse=True)]


def latest(db: Connection, cluster: int, *kinds: str) -> list[Event]:
    """The last event of each subject."""
    last = """(
        SELECT *, max(id) FROM events WHERE cluster = ? AND kind IN (SELECT value FROM json_each(?))
        GROUP BY kind, group_name, topic
    )"""
    rows = sql.select(db, "time, kind, group_name, topic, old, new, text", last, cluster, json.dumps(kinds))
    return [Event(*row) for row in rows]


def _is_first_verdict(event: Event) -> bool:
    return event.kind == "verdict" and event.old is None
