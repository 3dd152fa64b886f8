"""Loads schemas, and inlines the types that they take from references."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from fastavro import parse_schema
from fastavro.schema import UnknownType

from guardian.codecs import sources

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_IGNORED = "guardian.ignoredLogicalType"


def load(source: sources.Source) -> Any:
    return source if source in _PRIMITIVES else sources.load(source)


def text_of(schema: Any) -> str:
    """The JSON of what `complete` returned, to register."""
    return json.dumps(schema).replace(f'"{_IGNORED}":', '"logicalType":')


def parts(schema: Any) -> Iterator[dict[str, Any]]:
    """Each type in `schema` that is written as an object, from the outside in."""
    if isinstance(schema, dict):
        yield schema
        fields = [field["type"] for field in schema.get("fields", ())]
        schema = [schema.get("items"), schema.get("values"), *fields]
    if isinstance(schema, list):
        for each in schema:
            yield from parts(each)


def complete(schema: Any, references: Iterable[Any] = (), *, check_defaults: bool = True) -> Any:
    """`schema`, with each type that it takes from `references` defined where it is first used.

    A reference may use those before it. Raises ValueError if any is not valid.
    """
    named: dict[str, Any] = {}
    try:
        for each in [*references, schema]:
            parsed = parse_schema(
                _hide_invalid_decimals(each), named, _ignore_default_error=not check_defaults
            )
    except UnknownType as error:
        raise ValueError(f"the type {error.name} is not defined in it or in its references") from None
    except Exception as error:  # fastavro raises many types of exception for a malformed schema.
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"it is not valid Avro: {reason}") from None
    return _inline(parsed, named, set())


def _hide_invalid_decimals(schema: Any) -> Any:
    """The specification says to read an invalid logical type as its underlying type. fastavro refuses it."""
    schema = json.loads(json.dumps(schema, default=dict))
    for part in parts(schema):
        if part.get("logicalType") == "decimal" and not _is_valid_decimal(part):
            hidden = {_IGNORED if key == "logicalType" else key: value for key, value in part.items()}
            part.clear()
            part.update(hidden)
    return schema


def _is_valid_decimal(schema: dict[str, Any]) -> bool:
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    if type(precision) is not int or type(scale) is not int:
        return False
    most = math.log10(2) * (8 * schema["size"] - 1) if schema["type"] == "fixed" else math.inf
    return 0 < precision <= most and 0 <= scale <= precision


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
