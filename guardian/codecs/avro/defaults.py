"""Turns the JSON defaults of fields into Python values. fastavro does not apply logical types to them."""

import contextlib
import copy
from typing import Any

from fastavro.read import LOGICAL_READERS

from guardian.codecs.avro.schemas import parts


def with_python_defaults(schema: Any, *, logical: bool) -> Any:
    """A copy of a complete schema, with bytes for bytes and fixed and, if `logical`, dates, decimals and so on."""
    named = {part["name"]: part for part in parts(schema) if "name" in part}

    def convert(kind: Any, value: Any) -> Any:
        if value is None:
            return None
        definition: Any = named.get(kind, kind) if isinstance(kind, str) else kind
        match definition:
            case [*branches]:
                return convert(next(branch for branch in branches if branch != "null"), value)
            case {"type": "array", "items": items}:
                return [convert(items, each) for each in value]
            case {"type": "map", "values": values}:
                return {key: convert(values, each) for key, each in value.items()}
            case {"type": "record" | "error", "fields": fields}:
                return {f["name"]: convert(f["type"], value.get(f["name"], f.get("default"))) for f in fields}
            case {"type": underlying}:
                value = convert(underlying, value)
                read = LOGICAL_READERS.get(f"{underlying}-{definition.get('logicalType')}")
                return read(value, definition, None) if read and logical else value
            case "bytes" | "fixed":
                return value.encode("latin-1")
        return value

    result = copy.deepcopy(schema)
    for part in parts(result):
        for field in part.get("fields", ()):
            if "default" in field:
                with contextlib.suppress(
                    Exception
                ):  # One that is not valid, such as "" for a UUID, stays as it is.
                    field["default"] = convert(field["type"], field["default"])
    return result
