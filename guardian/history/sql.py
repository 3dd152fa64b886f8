"""Reads and writes many rows in one step of SQLite.

Python gives up the GIL at each step, and waits 5 ms to get it back while a sample is being worked on.
"""

import json
from collections.abc import Sequence
from itertools import chain
from sqlite3 import Connection
from typing import Any

_ROWS_AT_ONCE = 250


def select(db: Connection, columns: str, source: str, *parameters: object) -> list[list[Any]]:
    """The rows of `SELECT columns FROM source`, in any order. Reals keep 15 digits."""
    query = f"SELECT json_group_array(json_array({columns})) FROM {source}"
    rows: list[list[Any]] = json.loads(db.execute(query, parameters).fetchone()[0])
    return rows


def insert(db: Connection, table: str, rows: Sequence[Sequence[object]], conflict: str = "") -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        db.execute(f"INSERT INTO {table} VALUES {values} {conflict}", list(chain.from_iterable(some)))
