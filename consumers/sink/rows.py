"""Turns a record into the row to upsert or delete."""

import json
import math
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

from guardian import NeverRetry, Record

Row = dict[str, Any]
Change = Record[Row | None]  # A tombstone deletes its row. The key's type depends on SINK_KEY_FORMAT.


def row_of(record: Change, primary_key: Sequence[str]) -> Row:
    """The value's fields and the primary key's columns. A tombstone has only the latter."""
    key, value = record.key, {} if record.value is None else record.value
    if key is None:
        key = value
    elif not isinstance(key, dict):
        key = {primary_key[0]: key} if len(primary_key) == 1 else {}
    for column in primary_key:
        if key.get(column) is None:
            raise NeverRetry(f"the record does not give the primary key's column {column}")
        # Otherwise a later tombstone for this key would delete another row.
        if str(value.get(column, key[column])) != str(key[column]):
            raise NeverRetry(
                f"key and value differ on {column}; if the key is not the row's id, set SINK_KEY_FORMAT=ignore"
            )
    return {column: key[column] for column in primary_key} | value


def as_json(value: object) -> str:
    """JSON that PostgreSQL converts to the columns' types. `json.dumps` cannot write a Decimal as a number."""
    match value:
        case dict():
            return "{" + ",".join(f"{json.dumps(name)}:{as_json(each)}" for name, each in value.items()) + "}"
        case list():
            return "[" + ",".join(map(as_json, value)) + "]"
        case Decimal():
            return str(value)
        case float() if not math.isfinite(value):
            return f'"{json.dumps(value)}"'
        case str() | int() | float() | None:
            return json.dumps(value)
        case bytes():
            return json.dumps(f"\\x{value.hex()}")
        case timedelta():
            return f'"{value.days} days {value.seconds}.{value.microseconds:06} seconds"'
    return json.dumps(str(value))  # times, dates and UUIDs
