"""Loads schemas, and inlines the types that they take from references."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastavro import parse_schema
from fastavro.schema import UnknownType

from guardian.errors import ConfigError
from guardian.kafka.files import read_text

Source = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}


def load(source: Source) -> Any:
    """Return a schema's JSON value. `source` is that value, JSON text, or a file's path."""
    if not isinstance(source, str | os.PathLike) or source in _PRIMITIVES:
        return source
    text, name = os.fspath(source), "the schema"
    if not text.lstrip().startswith(("{", "[", '"')):
        text, name = read_text(text), text
    try:
        return json.loads(text)
    except ValueError as error:
        raise ConfigError(f"{name} is not valid JSON: {error}") from None


def complete(schema: Any, references: Iterable[Any] = (), *, check_defaults: bool = True) -> Any:
    """`schema`, with each type that it takes from `references` defined where it is first used.

    A reference may use those before it. Raises ValueError if any is not valid.
    """
    named: dict[str, Any] = {}
    try:
        for each in [*references, schema]:
            parsed = parse_schema(each, named, _ignore_default_error=not check_defaults)
    except UnknownType as error:
        raise ValueError(f"the type {error.name} is not defined in it or in its references") from None
    except Exception as error:  # fastavro raises many types of exception for a malformed schema.
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"it is not valid Avro: {reason}") from None
    return _inline(parsed, named, set())


def _inline(schema: Any, named: dict[str, Any], defined: set[str], namespace: str = "") -> Any:
    if isinstance(schema, list):
        return [_inline(branch, named, defined, namespace) for branch in schema]
    if isinstance(schema, str):
        is_first_use = schema in named and schema not in defined
        return _inline(named[schema], named, defined, namespace) if is_first_use else schema
    plain = {key: value for key, value in schema.items() if not key.startswith("__")}
    if name := plain.get("name"):  # fastavro has made it a full name
        if name in defined:
            return name
        defined.add(name)
        if namespace and "." not in name:
            plain["namespace"] = ""
        namespace = name.rpartition(".")[0]
    for part in {"items", "values"} & plain.keys():
        plain[part] = _inline(plain[part], named, defined, namespace)
    if "fields" in plain:
        plain["fields"] = [
            f | {"type": _inline(f["type"], named, defined, namespace)} for f in plain["fields"]
        ]
    return plain
