"""Writes a value as JSON that a handler reads back as the same value."""

import dataclasses
import functools
import math
import re
from collections import deque
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, from_json, to_json

from guardian.codecs import core_schemas

_SCALARS = frozenset([str, int, float, bool, type(None)])
_ARRAYS = list, tuple, set, frozenset, deque
_INF_NAN = "ser_json_inf_nan"
_has_non_finite = re.compile(b"NaN|Infinity").search


def write(value: Any, inf_nan: Literal["strings", "constants"] = "strings") -> bytes:
    """Fields go by their aliases. `inf_nan` is for the floats that no model or pydantic config decides on."""
    if writer := writer_of(type(value)):  # type: ignore[arg-type]
        return writer.write(value)
    return to_json(_plain(value), by_alias=True, inf_nan_mode=inf_nan)


def _plain(value: Any) -> Any:
    """`value`, with each model and dataclass in it as it is to be written."""
    if isinstance(value, dict):
        if _SCALARS.issuperset(map(type, value.values())):
            return value
        return {key: each if type(each) in _SCALARS else _plain(each) for key, each in value.items()}
    if isinstance(value, _ARRAYS):
        return [each if type(each) in _SCALARS else _plain(each) for each in value]
    if writer := writer_of(type(value)):  # type: ignore[arg-type]
        data = writer.write(value)  # Parsing it would turn a bare NaN into a float, and so into a string.
        return value if writer.mode == "constants" and data == to_json(value) else from_json(data)
    return _plain(fields_of(value)) if dataclasses.is_dataclass(type(value)) else value


def fields_of(instance: Any) -> dict[str, Any]:
    """Those of a dataclass, by name."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


class Writer:
    """Writes the instances of one model or dataclass."""

    def __init__(self, kind: type) -> None:
        self._name, self.adapter = kind.__name__, TypeAdapter[Any](kind)
        self.schema = core_schemas.of(self.adapter)
        self._serializer = self.adapter.serializer
        self.mode: Any = _config(kind).get(_INF_NAN) or "strings"
        self._has_other_modes = bool(core_schemas.settings(self.schema, _INF_NAN) - {self.mode})
        config: Any = {name: each for name, each in _config(kind).items() if name.startswith("ser_json_")}
        self._keeping = SchemaSerializer(self.schema, config | {_INF_NAN: "constants"})

    def write(self, value: Any) -> bytes:
        dump = self._serializer.to_json
        data = dump(value, by_alias=True)
        if b"null" not in data or self.mode == "null" or b"null" not in dump(value, exclude_none=True):
            return data
        # pydantic writes null for inf and nan, and no argument changes that.
        kept = to_json(self._keeping.to_python(value, mode="json", by_alias=True), inf_nan_mode=self.mode)
        if kept == data or not _has_non_finite(kept):
            return data
        if not self._has_other_modes and self._reads(kept):
            return kept
        if _has_unsettled(value):
            raise ValueError(
                f"{self._name} holds inf or nan, which JSON has no number for; "
                f"set {_INF_NAN} in the config of the class that has that field"
            )
        return data

    def _reads(self, data: bytes) -> bool:
        """A strict field takes no string for a float."""
        try:
            self.adapter.validate_json(data)
        except ValidationError as error:
            return all(problem["type"] != "float_type" for problem in error.errors())
        return True


@functools.lru_cache(maxsize=1024)
def writer_of(kind: type) -> Writer | None:
    """None unless `kind` is a model, or a dataclass that tells pydantic how to write it."""
    if issubclass(kind, BaseModel):
        return Writer(kind)
    if not dataclasses.is_dataclass(kind):
        return None
    try:
        writer = Writer(kind)
    except (PydanticUserError, NameError):  # It can be written all the same, field by field.
        return None
    # Field by field is the better way for the others, as it keeps what a subclass adds to a field's declared type.
    is_custom = any(map(_is_custom, core_schemas.nodes(writer.schema, skip="model")))
    return writer if is_custom or _config(kind) or hasattr(kind, "__pydantic_serializer__") else None


def _is_custom(node: dict[str, Any]) -> bool:
    function = node.get("serialization", {}).get("function")
    is_users = function and not getattr(function, "__module__", "").startswith("pydantic._internal")
    return bool(is_users or node.get("serialization_alias") or node.get("serialization_exclude"))


def _config(kind: type) -> Any:
    return getattr(kind, "model_config" if issubclass(kind, BaseModel) else "__pydantic_config__", {})


def _has_unsettled(value: Any, settled: bool = False) -> bool:
    """Whether `value` holds inf or nan, in a class whose config does not say how to write them."""
    members: Iterable[Any] = ()
    if isinstance(value, BaseModel):
        members, settled = dict(value).values(), _INF_NAN in value.model_config
    elif dataclasses.is_dataclass(value):
        members, settled = fields_of(value).values(), settled or _INF_NAN in _config(type(value))
    elif isinstance(value, (dict, *_ARRAYS)):
        members = value.values() if isinstance(value, dict) else value
    elif isinstance(value, float):
        return not (settled or math.isfinite(value))
    return any(_has_unsettled(each, settled) for each in members)
