"""Remembers which record last wrote or deleted each row, so that a replayed dead letter cannot undo a later one."""

import contextlib
import hashlib
from collections.abc import Sequence

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from consumers.postgres import explain
from consumers.sink.rows import Change
from guardian import ConfigError, NeverRetry

_MAX_NAME_BYTES = 63
_FIND = """
SELECT name, to_regclass(name) IS NOT NULL
FROM pg_class, format('%s.%I', relnamespace::regnamespace, $2::text) AS name WHERE oid = $1::text::regclass
"""
_CREATE = (
    "CREATE TABLE IF NOT EXISTS {name} (key jsonb PRIMARY KEY, topic text NOT NULL, "
    "partition integer NOT NULL, record_offset bigint NOT NULL, written float8 NOT NULL)"
)
# The key goes through its columns' types, so "7" and "07" are one row. Its lock orders a replay and a live write.
# A replay ($6) must be the later by its timestamp and, within one partition, by its offset too.
# A live record with a lower offset and a later timestamp is from a topic that was made again.
_ADVANCE = """
INSERT INTO {name} AS last SELECT jsonb_build_array({columns}), $2, $3, $4, $5 FROM {source}
ON CONFLICT (key) DO UPDATE SET (topic, partition, record_offset, written) = ($2, $3, $4, $5)
WHERE CASE WHEN $6 THEN last.written <= $5 AND ((last.topic, last.partition) <> ($2, $3) OR last.record_offset <= $4)
           ELSE (last.topic, last.partition) <> ($2, $3) OR last.record_offset <= $4 OR last.written < $5 END
RETURNING $7::integer
"""
# Offsets mislead if the topic was made again, and timestamps do if producers' clocks differ.
_IN_DOUBT = """
SELECT FROM {name} WHERE key = (SELECT jsonb_build_array({columns}) FROM {source}) AND (topic, partition) = ($2, $3)
AND (record_offset < $4 AND written > $5 OR record_offset > $4 AND written < $5)
"""


class Positions:
    """A table beside the sink's own. `name` is quoted."""

    def __init__(self, name: str, key_columns: Sequence[str], source: str) -> None:
        """`source` is the SQL that gives the primary key's columns from the JSON in $1."""
        self._name = name
        self._advance, self._in_doubt = (
            sql.format(name=name, columns=", ".join(key_columns), source=source)
            for sql in (_ADVANCE, _IN_DOUBT)
        )

    async def advance(
        self, connection: PoolConnectionProxy, records: Sequence[Change], keys: Sequence[str]
    ) -> set[int]:
        """Note each record as its row's last, unless a later one is noted. Return the indexes of those noted."""
        arguments = [
            (
                key,
                record.topic,
                record.partition,
                record.offset,
                record.timestamp or 0,
                record.replayed,
                index,
            )
            for index, (record, key) in enumerate(zip(records, keys, strict=True))
        ]
        noted = {index for (index,) in await connection.fetchmany(self._advance, arguments)}
        passed_over = [each[:5] for i, each in enumerate(arguments) if records[i].replayed and i not in noted]
        if passed_over and await connection.fetchmany(self._in_doubt, passed_over):
            raise NeverRetry(
                "offsets and timestamps disagree on whether its row is newer, as when a topic is made again; "
                f"to write it anyway, delete its key from {self._name}"
            )
        return noted


async def ensure_table(pool: asyncpg.Pool, table: str, relation: str) -> str:
    """Create the positions' table in the schema of `relation`, and return its quoted name."""
    plain = f"sink_positions_{table}"
    if len(plain.encode()) > _MAX_NAME_BYTES:
        plain = f"sink_positions_{hashlib.sha256(table.encode()).hexdigest()[:16]}"
    ((name, exists),) = await pool.fetch(_FIND, relation, plain)
    create = _CREATE.format(name=name)
    try:
        if not exists:
            # Another replica may be creating it too.
            with contextlib.suppress(
                asyncpg.UniqueViolationError, asyncpg.DuplicateTableError, asyncpg.DuplicateObjectError
            ):
                await pool.execute(create)
    except asyncpg.InsufficientPrivilegeError as error:
        raise ConfigError(
            f"cannot create {name}: {explain(error)}; grant CREATE on the schema, "
            f"or run `{create}` and grant SELECT, INSERT and UPDATE on it"
        ) from None
    return str(name)
