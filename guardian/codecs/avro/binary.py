"""Avro's binary encoding of one value, through fastavro."""

import copy
import dataclasses
from collections.abc import Mapping
from enum import Enum
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer, validate
from fastavro.read import SchemaResolutionError
from fastavro.validation import ValidationError

from guardian.codecs.avro.defaults import with_python_defaults
from guardian.codecs.avro.mismatch import path_of_mismatch
from guardian.codecs.avro.validate import is_flat, make_validator
from guardian.codecs.fields import FieldError
from guardian.codecs.framed import Read, Write
from guardian.codecs.json_writer import fields_of, writer_of

_MAX_REASON_LENGTH = 300


def make_reader(writer: Any, reader: Any = None, start: int = 0) -> Read:
    """Return a function that decodes from byte `start`, and resolves the schema `writer` to `reader`."""
    check, check_first = make_validator(writer), not is_flat(writer)
    explain = make_validator(writer, explain=True)
    reader = None if reader in (None, writer) else with_python_defaults(reader, logical=True)
    wrapped = not all(isinstance(each, dict) and "fields" in each for each in (writer, reader or writer))
    parsed_writer, parsed_reader = (
        each and _parsed(_wrap(each) if wrapped else each) for each in (writer, reader)
    )

    def read(data: bytes) -> Any:
        stream = BytesIO(data[start:])
        try:
            if check_first:
                check(data, start)
            value: Any = schemaless_reader(stream, parsed_writer, parsed_reader)
        except (EOFError, ValueError, ArithmeticError):
            explain(data, start)  # Raises a clearer error, which names the field.
            raise
        except SchemaResolutionError as error:
            raise _mismatch(data[start:], parsed_writer, parsed_reader, error, wrapped=wrapped) from None
        if stream.read(1):
            explain(data, start)
        return value["value"] if wrapped else value

    return read


def _mismatch(data: bytes, writer: Any, reader: Any, error: Exception, *, wrapped: bool) -> FieldError:
    reader = copy.deepcopy(reader)

    def failure() -> Exception | None:
        try:
            schemaless_reader(BytesIO(data), writer, reader)
        except SchemaResolutionError as mismatch:
            return mismatch
        except (EOFError, ValueError, ArithmeticError):  # Damage further on.
            pass
        return None

    path = path_of_mismatch(reader, lambda: failure() is not None)
    return FieldError(path[wrapped:], f"it does not fit the reader's schema: {failure() or error}")


def make_writer(schema: Any) -> Write:
    wrapped = _parsed(_wrap(with_python_defaults(schema, logical=False)))

    def write(value: Any) -> bytes:
        wrapper, out = {"value": value if isinstance(value, dict | tuple) else _plain(value)}, BytesIO()
        try:
            validate(wrapper, wrapped)  # The writer would accept 2**40 as an int, and "no" as a boolean.
            schemaless_writer(out, wrapped, wrapper, strict_allow_default=True)
        except (ValidationError, ValueError) as error:
            reason = error.errors[0] if isinstance(error, ValidationError) else error
            raise ValueError(
                f"the value does not fit the schema: {str(reason)[:_MAX_REASON_LENGTH]}"
            ) from None
        return out.getvalue()

    return write


def _plain(value: Any) -> Any:
    """`value`, with dicts for pydantic models and dataclasses, and values for the members of enums."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(by_alias=True)
    elif writer := writer_of(type(value)):  # type: ignore[arg-type]
        value = writer.adapter.dump_python(value, by_alias=True)
    elif dataclasses.is_dataclass(value):
        value = fields_of(value)
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(each) for each in value]
    return value.value if isinstance(value, Enum) else value


def _wrap(schema: Any) -> Any:
    """Wrap it in a record of one field, which has the same bytes. fastavro reparses other schemas on each call."""
    return {"type": "record", "name": "_", "fields": [{"name": "value", "type": schema}]}


def _parsed(schema: Any) -> Any:
    return parse_schema(schema, _ignore_default_error=True)
