"""Writes batches to one table. Every name in its SQL comes from PostgreSQL's catalogue, quoted by PostgreSQL."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import asyncpg

from consumers.postgres import Database, explain, is_outage
from consumers.sink.positions import Positions, ensure_table
from consumers.sink.rows import Change, Row, as_json, row_of
from consumers.sink.settings import Settings
from guardian import ConfigError, NeverRetry, RetryAfter

_COLUMNS = r"""
SELECT attrelid::regclass::text AS relation, attname::text AS name, quote_ident(attname) AS quoted,
       format_type(atttypid, atttypmod) AS type,
       attidentity <> '' OR pg_get_expr(adbin, adrelid) ~ '^(\(*[\w.]+\(|CURRENT_|LOCALTIME)' AS computed,
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey)) AS key
FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = to_regclass(concat_ws('.', quote_ident($1), quote_ident($2)))
  AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
ORDER BY attnum
"""
_DESCRIBE_EVERY = 1.0
# The SQLSTATE classes that a row causes: its data, a constraint, its size, or a trigger's RAISE.
# They are not retried: the partition would wait behind each such row, and stop at a short run of them.
_ROW_ERRORS = ("22", "23", "54", "P0001")


class SchemaMismatch(Exception):
    """The row or the table may be wrong. Guardian waits while all records fail, and dead-letters an isolated one."""


class Column(NamedTuple):
    relation: str
    name: str
    quoted: str
    type: str
    computed: bool | None  # its default is a call, such as nextval() or now()
    key: bool


class Table:
    _positions: Positions

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._columns: dict[str, Column] = {}
        self._primary_key: list[str] = []
        self._described_at = -math.inf
        self._refused = 0  # Live records, since a row was last inserted or replaced.

    async def describe(self) -> None:
        schema, name = self._settings.table_schema, self._settings.table
        columns = [Column(*found) for found in await self._database.pool.fetch(_COLUMNS, schema, name)]
        if not columns:
            where = (
                f"in schema {schema!r}" if schema else "on the search path; SINK_TABLE_SCHEMA names a schema"
            )
            raise ConfigError(f"there is no table {name!r} {where}")
        if not any(column.key for column in columns):
            raise ConfigError(
                f"table {name!r} needs a primary key, or a redelivered record would be a second row"
            )
        keys = [column for column in columns if column.key]
        positions = await ensure_table(self._database.pool, name, keys[0].relation)
        self._positions = Positions(positions, [key.quoted for key in keys], _from_json(keys))
        self._columns = {column.name: column for column in columns}
        self._primary_key = [key.name for key in keys]
        self._described_at = time.monotonic()

    async def write(self, records: Sequence[Change]) -> None:
        """In one transaction, and in order, so that the result does not depend on where batches end."""
        try:
            await self._write_or_explain(records)
        except NeverRetry as refusal:
            if len(records) == 1 and not records[0].replayed:  # A longer batch is only split.
                self._refused += 1
                if self._refused > (limit := self._settings.max_refused):
                    raise SchemaMismatch(
                        f"{refusal}; the {limit:,} records before it were refused too (SINK_MAX_REFUSED)"
                    ) from None
            raise
        if any(record.value is not None for record in records):  # A delete passes most constraints.
            self._refused = 0

    async def _write_or_explain(self, records: Sequence[Change]) -> None:
        try:
            await self._write(records)
        except RecursionError:
            raise NeverRetry("the value is nested too deeply") from None
        except ConfigError as error:  # the table was dropped or renamed after start-up
            raise RetryAfter(1, str(error)) from None
        except asyncpg.PostgresError as error:
            if is_outage(error):
                raise
            kind = NeverRetry if (error.sqlstate or "").startswith(_ROW_ERRORS) else SchemaMismatch
            raise kind(f"PostgreSQL refuses the row: {explain(error)}") from None

    async def _write(self, records: Sequence[Change]) -> None:
        if time.monotonic() - self._described_at > _DESCRIBE_EVERY:
            await self.describe()
        rows = [row_of(record, self._primary_key) for record in records]
        keys = [as_json({name: row[name] for name in self._primary_key}) for row in rows]
        latest: set[int] = set()
        try:
            async with self._database.pool.acquire() as connection, connection.transaction():
                latest = await self._positions.advance(connection, records, keys)
                # A live record is always written, so that a rewind can fill the table again.
                due = (i for i, record in enumerate(records) if i in latest or not record.replayed)
                changes = [self._change(records[index], rows[index]) for index in due]
                runs = [
                    (self._statement(fields), [(row,) for _, row in run])
                    for fields, run in itertools.groupby(changes, key=lambda change: change[0])
                ]
                for statement, arguments in runs:
                    await connection.executemany(statement, arguments)
        except asyncpg.UniqueViolationError:
            if latest:  # Otherwise these are redelivered, and later records of their rows follow.
                raise

    def _change(self, record: Change, row: Row) -> tuple[frozenset[str] | None, str]:
        """The columns to set, or None to delete, and the row as JSON."""
        if unknown := row.keys() - self._columns.keys():
            if self._settings.unknown_fields != "ignore":
                raise SchemaMismatch(
                    f"no column takes the field {min(unknown)!r}; add one, or set SINK_UNKNOWN_FIELDS=ignore"
                )
            row = {name: value for name, value in row.items() if name not in unknown}
        return None if record.value is None else frozenset(row), as_json(row)

    def _statement(self, fields: frozenset[str] | None) -> str:
        columns = self._columns.values()
        keys = [column for column in columns if column.key]
        given = keys if fields is None else [column for column in columns if column.name in fields]
        table = keys[0].relation
        source = _from_json(given)
        if fields is None:
            same = " AND ".join(f"target.{c.quoted} = given.{c.quoted}" for c in keys)
            return f"DELETE FROM {table} AS target USING {source} WHERE {same}"
        # A column that the record leaves out gets its default, as in a new row. A computed one would differ each time.
        sets = [
            f"{c.quoted} = EXCLUDED.{c.quoted}"
            for c in columns
            if not c.key and (c in given or not c.computed)
        ]
        return (
            f"INSERT INTO {table} ({', '.join(c.quoted for c in given)}) OVERRIDING SYSTEM VALUE "
            f"SELECT * FROM {source} ON CONFLICT ({', '.join(c.quoted for c in keys)}) "
            + (f"DO UPDATE SET {', '.join(sets)}" if sets else "DO NOTHING")
        )


def _from_json(columns: Sequence[Column]) -> str:
    return f"json_to_record($1) AS given ({', '.join(f'{c.quoted} {c.type}' for c in columns)})"
