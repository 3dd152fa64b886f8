"""Avro's binary encoding of one value, through fastavro."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer, validate
from fastavro.validation import ValidationError

from guardian.codecs.avro.validate import is_flat, make_validator

Read = Callable[[bytes], Any]
Write = Callable[[Any], bytes]

_MAX_REASON_LENGTH = 300


def make_reader(writer: Any, reader: Any = None, start: int = 0) -> Read:
    """Return a function that decodes from byte `start`, and resolves the schema `writer` to `reader`."""
    check, check_first = make_validator(writer), not is_flat(writer)
    reader = None if reader == writer else reader
    wrapped = not all(isinstance(each, dict) and "fields" in each for each in (writer, reader or writer))
    parsed_writer, parsed_reader = (
        each and _parsed(_wrap(each) if wrapped else each) for each in (writer, reader)
    )

    def read(data: bytes) -> Any:
        if check_first:
            check(data, start)
        stream = BytesIO(data[start:])
        try:
            value: Any = schemaless_reader(stream, parsed_writer, parsed_reader)
        except EOFError:
            check(data, start)  # Raises a clearer error.
            raise
        if stream.read(1):
            check(data, start)
        return value["value"] if wrapped else value

    return read


def make_writer(schema: Any, prefix: bytes = b"") -> Write:
    wrapped = _parsed(_wrap(schema))

    def write(value: Any) -> bytes:
        wrapper, out = {"value": value}, BytesIO()
        try:
            validate(wrapper, wrapped)  # The writer would accept 2**40 as an int, and "no" as a boolean.
            schemaless_writer(out, wrapped, wrapper, strict_allow_default=True)
        except (ValidationError, ValueError) as error:
            reason = error.errors[0] if isinstance(error, ValidationError) else error
            raise ValueError(
                f"the value does not fit the schema: {str(reason)[:_MAX_REASON_LENGTH]}"
            ) from None
        return prefix + out.getvalue()

    return write


def _wrap(schema: Any) -> Any:
    """Wrap it in a record of one field, which has the same bytes. fastavro reparses other schemas on each call."""
    return {"type": "record", "name": "_", "fields": [{"name": "value", "type": schema}]}


def _parsed(schema: Any) -> Any:
    return parse_schema(schema, _ignore_default_error=True)
