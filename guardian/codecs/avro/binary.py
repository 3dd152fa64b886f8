"""Avro's binary encoding of one value, through fastavro."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer, validate
from fastavro.validation import ValidationError

from guardian.codecs.avro.validate import is_flat, screen

Read = Callable[[bytes], Any]
Write = Callable[[Any], bytes]

_MAX_FAULT = 300


def reading(writer: Any, reader: Any = None, start: int = 0) -> Read:
    """Reads what was written with the schema `writer`, from position `start`, as the schema `reader`."""
    check, risky = screen(writer), not is_flat(writer)
    reader = None if reader == writer else reader
    boxed = not all(isinstance(each, dict) and "fields" in each for each in (writer, reader or writer))
    written, wanted = (each and _parsed(_box(each) if boxed else each) for each in (writer, reader))

    def read(data: bytes) -> Any:
        if risky:
            check(data, start)
        stream = BytesIO(data[start:])
        try:
            value: Any = schemaless_reader(stream, written, wanted)
        except EOFError:
            check(data, start)  # which says why
            raise
        if stream.read(1):
            check(data, start)
        return value["value"] if boxed else value

    return read


def writing(schema: Any, prefix: bytes = b"") -> Write:
    boxed = _parsed(_box(schema))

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


def _box(schema: Any) -> Any:
    """A record of one field has the same bytes as that field. fastavro parses all but records anew on each call."""
    return {"type": "record", "name": "_", "fields": [{"name": "value", "type": schema}]}


def _parsed(schema: Any) -> Any:
    return parse_schema(schema, _ignore_default_error=True)
