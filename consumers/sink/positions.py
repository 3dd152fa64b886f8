"""Remembers which record last wrote or deleted each row, so that a replayed dead letter cannot undo a later one."""

import contextlib
import hashlib
from collections.abc import Sequence

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from consumers.postgres import explain
from guardian import ConfigError, Record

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
# Offsets of different partitions cannot be compared, so there the timestamps decide for a replay ($6).
# A live record with a lower offset and a later timestamp is from a topic that was made again.
_ADVANCE = """
INSERT INTO {name} AS last SELECT jsonb_build_array({columns}), $2, $3, $4, $5 FROM {source}
ON CONFLICT (key) DO UPDATE SET (topic, partition, record_offset, written) = ($2, $3, $4, $5)
WHERE CASE WHEN (last.topic, last.partition) = ($2, $3) THEN last.record_offset <= $4 OR (NOT $6 AND last.written < $5)
           ELSE NOT $6 OR last.written <= $5 END
RETURNING $7::integer
"""


class Positions:
    """A table beside the sink's own. `name` is quoted."""

    def __init__(self, name: str, key_columns: Sequence[str], source: str) -> None:
        """`source` is the SQL that gives the primary key's columns from the JSON in $1."""
        self._advance = _ADVANCE.format(name=name, columns=", ".join(key_columns), source=source)

    async def advance(
        self, connection: PoolConnectionProxy, records: Sequence[Record], keys: Sequence[str]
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
        return {index for (index,) in await connection.fetchmany(self._advance, arguments)}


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
