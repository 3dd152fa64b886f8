"""Avro's binary encoding of one value, through fastavro."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer, validate
from fastavro.validation import ValidationError

from guardian.avro.screen import screen

Read = Callable[[bytes], Any]
Write = Callable[[Any], bytes]

_MAX_FAULT = 300


def reading(writer: Any, reader: Any = None, start: int = 0) -> Read:
    """Reads what was written with the schema `writer`, from position `start`, as the schema `reader`."""
    check = screen(writer)
    written = _boxed(writer)
    wanted = None if reader in (None, writer) else _boxed(reader)

    def read(data: bytes) -> Any:
        check(data, start)
        box: Any = schemaless_reader(BytesIO(data[start:]), written, wanted)
        return box["value"]

    return read


def writing(schema: Any, prefix: bytes = b"") -> Write:
    boxed = _boxed(schema)

    def write(value: Any) -> bytes:
        box, out = {"value": value}, BytesIO()
        try:
            validate(box, boxed)  # the writer alone takes 2**40 for an int, and "no" for true
            schemaless_writer(out, boxed, box, strict_allow_default=True)
        except (ValidationError, ValueError) as error:
            fault = error.errors[0] if isinstance(error, ValidationError) else error
            raise ValueError(f"the value does not fit the schema: {str(fault)[:_MAX_FAULT]}") from None
        return prefix + out.getvalue()

    return write


def _boxed(schema: Any) -> Any:
    """A record of one field has the same bytes as that field. fastavro parses all but records anew on each call."""
    box = {"type": "record", "name": "_", "fields": [{"name": "value", "type": schema}]}
    return parse_schema(box, _ignore_default_error=True)
