"""Reads and writes one JSON document, and checks it with jsonschema-rs."""

import codecs
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json, to_json

from guardian.codecs.fields import FieldError
from guardian.codecs.framed import Read, Write
from guardian.codecs.registry import Entry

Check = Callable[[Any], None]


def make_check(entry: Entry) -> Check:
    """A function that raises FieldError for a value that does not fit. Raises ValueError for an invalid schema."""
    import jsonschema_rs

    schema = json.loads(entry.text)
    known = {_suffix(name): json.loads(text) for name, text in entry.references.items()}
    known |= {
        _suffix(each["$id"]): each for each in known.values() if isinstance(each, dict) and "$id" in each
    }

    def retrieve(uri: str) -> Any:
        """Replaces the library's own, which reads files and the network. `uri` is a name joined to a base."""
        if not (names := [name for name in known if _suffix(uri).endswith(name)]):
            raise LookupError("it is not among the schema's references, and is never fetched")
        return known[max(names, key=len)]

    names_draft = (
        isinstance(schema, dict) and "$schema" in schema
    )  # If not, Confluent's registry assumes draft 7.
    build = jsonschema_rs.validator_for if names_draft else jsonschema_rs.Draft7Validator
    try:
        validate = build(schema, retriever=retrieve, validate_formats=False, mask="the value").validate
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"it is not a valid JSON Schema: {getattr(error, 'message', error)}") from None

    def check(value: Any) -> None:
        try:
            validate(value)
        except jsonschema_rs.ValidationError as error:
            raise FieldError(error.instance_path, error.message) from None

    return check


def make_reader(check: Check, start: int = 0) -> Read:
    def read(data: bytes) -> Any:
        try:  # Unlike json.loads, this bounds nesting, which the validator follows on the C stack.
            value = from_json(data[start:].removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
        except ValueError as error:
            hint = (
                "; if it has Confluent's framing, give registry=" if not start and data[:1] == b"\0" else ""
            )
            raise ValueError(f"it is not JSON: {error}{hint}") from None
        check(value)
        return value

    return read


def make_writer(check: Check) -> Write:
    read = make_reader(check)

    def write(value: Any) -> bytes:
        try:
            read(data := to_json(value, by_alias=True))
        except ValueError as error:
            raise ValueError(f"the value does not fit the schema: {error}") from None
        return data

    return write


def _suffix(name: str) -> str:
    """What a reference's URI ends with, whatever its base."""
    return "/" + re.sub(r"^(\.{0,2}/)+", "", unquote(name).removesuffix("#"))
