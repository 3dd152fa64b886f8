"""Writes a value as JSON that a handler reads back as the same value.

Left to itself, pydantic ignores a dataclass's aliases, and writes null for inf and nan in a model.
"""

import dataclasses
import functools
from collections import deque
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter
from pydantic_core import SchemaSerializer, from_json, to_json

from guardian.codecs import core_schemas

_SCALARS = frozenset([str, int, float, bool, type(None)])
_INF_NAN = "ser_json_inf_nan"


def write(value: Any, inf_nan: Literal["strings", "constants"] = "strings") -> bytes:
    """Raises ValueError. `inf_nan` applies to the floats that are outside any model."""
    if writer := writer_of(type(value)):  # type: ignore[arg-type]
        return writer.write(value)
    try:
        return to_json(_plain(value), by_alias=True, inf_nan_mode=inf_nan)
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None


def _plain(value: Any) -> Any:
    """`value`, with dicts for the models and dataclasses in it."""
    if isinstance(value, dict):
        return {key: each if type(each) in _SCALARS else _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [each if type(each) in _SCALARS else _plain(each) for each in value]
    if writer := writer_of(type(value)):  # type: ignore[arg-type]
        data = writer.write(value)
        if writer.inf_nan == "constants" and data == to_json(value):
            return value  # In a dict, its bare NaN would get quotes.
        return from_json(data)
    return _plain(fields_of(value)) if dataclasses.is_dataclass(type(value)) else value


def fields_of(instance: Any) -> dict[str, Any]:
    """A dataclass's fields, by name."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


class Writer:
    """Writes the instances of one model or dataclass."""

    def __init__(self, kind: type) -> None:
        self._name, self.adapter = kind.__name__, TypeAdapter[Any](kind)
        self.schema = schema = core_schemas.of(self.adapter)
        self.inf_nan: Any = _config(kind).get(_INF_NAN) or "strings"
        config: Any = {name: each for name, each in _config(kind).items() if name.startswith("ser_json_")}
        self._keeping_inf = SchemaSerializer(schema, config | {_INF_NAN: "constants"})
        self._inf_nan_fits = core_schemas.settings(schema, _INF_NAN) <= {self.inf_nan} and (
            self.inf_nan == "constants" or not any(map(_has_strict_floats, core_schemas.nodes(schema)))
        )

    def write(self, value: Any) -> bytes:
        data = self.adapter.serializer.to_json(value, by_alias=True)
        if b"null" not in data or self.inf_nan == "null":
            return data
        # A null may stand for inf or nan. No argument of `to_json` changes that, but `to_python` keeps them.
        plain = self._keeping_inf.to_python(value, mode="json", by_alias=True)
        kept = to_json(plain, inf_nan_mode=self.inf_nan)
        if kept.count(b"null") == data.count(b"null") or kept == to_json(plain, inf_nan_mode="null"):
            return data
        if not self._inf_nan_fits:
            raise ValueError(
                f"{self._name} holds inf or nan, which JSON has no number for; set {_INF_NAN} to one value "
                'in its config and in those of the classes in it, and to "constants" for a strict float'
            )
        return kept


@functools.lru_cache(maxsize=1024)
def writer_of(kind: type) -> Writer | None:
    """None unless `kind` is a model, or a dataclass with aliases, serializers or a pydantic config.

    Any other dataclass is written field by field, which keeps what a subclass adds to a field's declared type.
    """
    if issubclass(kind, BaseModel):
        return Writer(kind)
    if not dataclasses.is_dataclass(kind):
        return None
    try:
        writer = Writer(kind)
    except Exception:  # A dataclass may have any annotations, and pydantic refuses them in many ways.
        return None
    is_custom = any(map(_is_custom, core_schemas.nodes(writer.schema, skip="model")))
    return writer if is_custom or _config(kind) or hasattr(kind, "__pydantic_serializer__") else None


def _is_custom(node: dict[str, Any]) -> bool:
    """Whether it has an alias, is excluded, or has a serializer other than pydantic's for a standard type."""
    function = node.get("serialization", {}).get("function")
    is_users = function and not getattr(function, "__module__", "").startswith("pydantic._internal")
    return bool(is_users or node.get("serialization_alias") or node.get("serialization_exclude"))


def _has_strict_floats(node: dict[str, Any]) -> bool:
    """A strict float does not read "Infinity"."""
    return bool((node if node["type"] == "float" else node.get("config", {})).get("strict"))


def _config(kind: type) -> Any:
    return getattr(kind, "model_config" if issubclass(kind, BaseModel) else "__pydantic_config__", {})
