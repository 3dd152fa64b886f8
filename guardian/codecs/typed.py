"""Makes a decoder from a type. Whatever such a decoder returns has that type."""

import codecs
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any, Literal, Optional, get_origin

from confluent_kafka import Message
from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticInvalidForJsonSchema,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import SchemaValidator, to_json

from guardian.codecs import core_schemas, decimals, framing, hints, plain
from guardian.codecs.framed import Framed, Part, then
from guardian.codecs.hints import Undefined, shown
from guardian.codecs.plain import Decoder
from guardian.errors import ConfigError

Format = Literal["bytes", "text", "json", "protobuf"]

_MAX_FIELDS_NAMED = 5
_FRAMED = (
    "; it starts like Confluent's framing, which needs decode=guardian.JSONSchema(...), Avro or Protobuf"
)


def decoder(hint: Any, decode: Any = None, name: str = "decode") -> Decoder:
    """`hint` chooses the format, unless there is a `decode`, the handler's option called `name`."""
    with _as_config_errors(hint):
        if decode is None:
            return _of_format(hint, _format(hint))
        decode = "text" if decode is str else "bytes" if decode is bytes else decode
        if plain.is_type(decode):
            allowed = hints.alternatives(hint)
            if all(any(hints.is_subtype(a, b) for b in allowed) for a in hints.alternatives(decode)):
                return decoder(decode)
            raise ConfigError(f"{name}={shown(decode)} does not give {shown(hint)}; remove {name}=")
        function = plain.decoder(decode, name)
        if function and not isinstance(decode, str):
            return _checked(function, hint)
        for kind in _kinds(hint):
            # A number is the same as text and as JSON, and text can also be a JSON string.
            possible = {_format_of(kind), "text" if kind in (int, float, bool) else None}
            if decode not in possible and not (decode == "json" and "text" in possible):
                raise ConfigError(f'{name}="{decode}" does not give {shown(kind)}; remove {name}=')
        return _of_format(hint, decode)


def _kinds(hint: Any) -> list[Any]:
    return [kind for kind in hints.alternatives(hint) if kind is not NoneType]


def _format(hint: Any) -> Format:
    formats = set(map(_format_of, _kinds(hint))) or {"json"}
    if len(formats) > 1:
        raise ConfigError(
            f"{shown(hint)} mixes {' and '.join(sorted(formats))}, which cannot be told apart; "
            'name a decoder, such as decode="json"'
        )
    return formats.pop()


def _format_of(kind: Any) -> Format:
    if kind is bytes:
        return "bytes"
    if hints.is_protobuf(kind):
        return "protobuf"
    has_fields = any(hasattr(kind, mark) for mark in ("model_dump_json", "__dataclass_fields__", "__total__"))
    if has_fields or get_origin(kind) not in (None, Literal):
        return "json"
    with contextlib.suppress(PydanticInvalidForJsonSchema):
        if _adapter(kind).json_schema(mode="serialization").get("type") == "string":
            return "text"
    return "json"


def _of_format(hint: Any, format: Format) -> Decoder:
    if format == "protobuf":
        from guardian.codecs.protobuf.codec import Protobuf

        message, *others = _kinds(hint)
        if others:
            raise ConfigError(
                f"bytes do not say which of {shown(hint)} they are; add decode=guardian.Protobuf(registry=...)"
            )
        return Protobuf(message)
    if format == "bytes":
        return bytes if hint in (bytes, bytes | None) else _checked(bytes, hint)
    if format == "text" and hint in (str, str | None):
        return bytes.decode
    from_json = _from_json(hint)
    return from_json if format == "json" else lambda data: from_json(to_json(data.decode()))


def _from_json(hint: Any) -> Decoder:
    schema, validator = _validator(hint)
    validate = decimals.exact(schema, validator.validate_json)
    match _kinds(hint):
        case [type() as model] if issubclass(model, BaseModel):
            if next(c for c in model.__mro__ if "model_validate_json" in vars(c)) is not BaseModel:
                validate = model.model_validate_json

    def decode(data: bytes) -> Any:
        try:
            try:
                return validate(data)
            except ValidationError:
                # pydantic reads only UTF-8 with no byte order mark. `json.loads` also reads these.
                if (encoding := json.detect_encoding(data)) != "utf-8":
                    with contextlib.suppress(UnicodeError):
                        return validate(data.decode(encoding).encode())
                raise
        except ValidationError as error:
            raise ValueError(_failing_fields(error) + (_FRAMED if data[:2] == b"\0\0" else "")) from None

    return decode


def _checked(function: Any, hint: Any) -> Decoder:
    """`function`, and then validation of its result."""
    kinds = _kinds(hint)
    if hasattr(function, "with_types"):  # guardian.Protobuf
        if not all(map(hints.is_protobuf, kinds)) or not set(function.messages) <= set(kinds):
            raise ConfigError(f"this Protobuf decoder gives messages that are not {shown(hint)}")
        function = function.with_types(kinds)
    elif isinstance(function, Framed) and any(map(hints.is_protobuf, kinds)):
        raise ConfigError(f"{type(function).__name__} does not give a Protobuf message such as {shown(hint)}")
    elif getattr(function, "gives_json", False):
        return _Document(function, _from_json(hint))
    # A model or a dataclass takes no config, but a union of it does.
    nullable: Any = Optional[hint]  # noqa: UP045
    validate = _from_python(*_validator(nullable, ConfigDict(arbitrary_types_allowed=True)))
    takes_none = NoneType in hints.alternatives(hint)

    def check(value: object) -> Any:
        if value is None and not takes_none:
            raise ValueError(f"it is null, not {shown(hint)}")
        try:
            return validate(value)
        except ValidationError as error:
            raise ValueError(_failing_fields(error)) from None

    return then(function, check)


class _Document(Framed):
    """Lets `codec` check the JSON, then decodes the same bytes. The codec's own result has floats for Decimals."""

    def __init__(self, codec: Framed, decode: Decoder) -> None:
        self._check, self._decode = codec.read, decode

    def read(self, data: bytes, message: Message | None, part: Part) -> Any:
        self._check(data, message, part)
        start = framing.size_of(data) if data[0] <= 1 else 0  # No JSON starts with a framing's first byte.
        return self._decode(data[start:].removeprefix(codecs.BOM_UTF8))


def _from_python(schema: Any, validator: Any) -> Callable[[Any], Any]:
    """Validates a decoder's result. A strict type takes what it takes from JSON, such as a string for an enum."""
    validate: Callable[[Any], Any] = validator.validate_python
    if not core_schemas.is_strict(schema):
        return validate

    def validate_as_strictly_as_json(value: Any) -> Any:
        with contextlib.suppress(ValidationError):
            return validate(value)
        try:
            validator.validate_json(to_json(value, bytes_mode="hex", serialize_unknown=True))
        except ValidationError as error:
            # Only a wrong type counts here, since JSON changed the value: bytes are now twice as long.
            if any(problem["type"].endswith(("_type", "_parsing")) for problem in error.errors()):
                raise
        return validator.validate_python(value, strict=False)

    return validate_as_strictly_as_json


def _validator(hint: Any, config: ConfigDict | None = None) -> tuple[Any, Any]:
    """The core schema of `hint`, and its validator."""
    adapter = _adapter(hint, config)
    schema = core_schemas.with_typed_dicts_by_name(own := core_schemas.of(adapter))
    return schema, adapter.validator if schema == own else SchemaValidator(schema)


def _adapter(hint: Any, config: ConfigDict | None = None) -> TypeAdapter[Any]:
    if any(base.__module__ == "pydantic.v1.main" for k in _kinds(hint) for base in getattr(k, "__mro__", ())):
        raise ConfigError(f"{shown(hint)} is a model of pydantic 1; use pydantic.BaseModel")
    if sys.version_info < (3, 12):
        hint = hints.with_backported_typed_dicts(hint, {})
    return TypeAdapter(hint, config=config)


@contextlib.contextmanager
def _as_config_errors(hint: Any) -> Iterator[None]:
    try:
        yield
    except (NameError, PydanticUserError) as error:
        code, reason = getattr(error, "code", None), str(error).partition("\n")[0]
        if isinstance(error, NameError) or code == "class-not-fully-defined":
            raise Undefined(f"{shown(hint)} has a field whose type is not defined: {reason}") from None
        reason = reason.partition(". Set `arbitrary_types_allowed")[0]
        raise ConfigError(f"cannot decode into {shown(hint)}: {reason}; pass a function as decode=") from None


def _failing_fields(error: ValidationError) -> str:
    """On one line, and without the fields' contents, which may be private. A traceback of `error` has them."""
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    named = [
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in problems[:_MAX_FIELDS_NAMED]
    ]
    more = len(problems) - len(named)
    return "; ".join(named) + (f"; and {more:,} more" if more else "")
