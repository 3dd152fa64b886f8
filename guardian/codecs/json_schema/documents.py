"""Reads and writes one JSON document."""

import codecs
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from guardian.codecs import json_writer
from guardian.codecs.framed import Read, Write


def make_reader(check: Callable[[Any], None], start: int = 0) -> Read:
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


def make_writer(check: Callable[[Any], None]) -> Write:
    read = make_reader(check)

    def write(value: Any) -> bytes:
        try:
            read(data := json_writer.write(value, "constants"))  # Reading refuses a bare NaN.
        except ValueError as error:
            raise ValueError(f"the value does not fit the schema: {error}") from None
        return data

    return write
