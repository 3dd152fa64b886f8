"""Finds the field at which a record does not fit the reader's schema. fastavro's error does not name it."""

import bisect
from collections.abc import Callable, Iterator
from typing import Any

from guardian.codecs.avro.schemas import parts


def path_of_mismatch(reader: Any, fails: Callable[[], bool]) -> list[str]:
    """`fails` reads the record with `reader`, a parsed schema that this takes fields out of.

    The fields that a reader lacks are skipped. So the one at fault is the first with which reading fails.
    """
    named = {part["name"]: part for part in parts(reader) if "fields" in part}

    def within(schema: Any) -> list[str]:
        for name in _names(schema):
            if record := named.pop(name, None):  # Once, since a record may hold itself.
                fields = record["fields"]
                if field := _first_failing(fields, fails):
                    return [field["name"], *within(field["type"])]
        return []

    return within(reader)


def _first_failing(fields: list[Any], fails: Callable[[], bool]) -> Any:
    """Leaves `fields` ending with that field. None, and no change, if reading fails even with no fields."""
    whole = fields[:]

    def fails_with(count: int) -> bool:
        fields[:] = whole[:count]
        return fails()

    count = bisect.bisect_left(range(len(whole)), True, key=fails_with)
    fields[:] = whole[: count or None]
    return whole[count - 1] if count else None


def _names(schema: Any) -> Iterator[str]:
    """The types that a value may have, looking through unions, arrays and maps."""
    match schema:
        case [*branches]:
            for branch in branches:
                yield from _names(branch)
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            yield from _names(inner)
        case {"name": name} | str(name):
            yield name
