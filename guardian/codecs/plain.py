"""Turns what users pass as `decode=` into a function of bytes, and the values that they produce into bytes."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_origin

from typing_extensions import TypeForm

from guardian.codecs.framed import Framed, Part
from guardian.codecs.hints import alternatives, is_protobuf
from guardian.errors import ConfigError

Decoder = Callable[[bytes], Any]
Encoder = Callable[[Any], bytes | str]
Decode: TypeAlias = Literal["bytes", "text", "json"] | Callable[..., Any] | TypeForm[Any] | None

_NAMED: dict[object, Decoder | None] = {None: None, "bytes": None, "text": bytes.decode, "json": json.loads}
# A class with one of these describes data, and its constructor does not parse bytes.
_DATA_CLASS_MARKS = (
    *("__pydantic_core_schema__", "__fields__", "__dataclass_fields__", "__required_keys__", "_fields"),
    *("__members__", "__attrs_attrs__", "__struct_fields__", "DESCRIPTOR"),
)
_STANDARD_MODULES = "builtins", "collections", "datetime", "decimal", "uuid"
_PARSE_BYTES = int, float, bytearray, memoryview


def decoder(decode: Any, name: str) -> Decoder | None:
    """None leaves the bytes as they are."""
    decode = "bytes" if decode is bytes else "text" if decode is str else decode
    if isinstance(decode, str | None) and decode in _NAMED:
        return _NAMED[decode]
    if is_type(decode):
        from guardian.codecs import typed

        return typed.decoder(decode)
    if not callable(decode) or inspect.iscoroutinefunction(decode):
        raise ConfigError(
            f'{name} is "bytes", "text", "json", a type such as a pydantic model, or a plain function, '
            f"not {decode!r}"
        )
    function: Decoder = getattr(decode, "model_validate_json", decode)
    return function


def is_type(decode: Any) -> bool:
    """Whether `decode` says what to decode into. Any other class is a function of bytes."""
    if not isinstance(decode, type):
        return get_origin(decode) is not None or (decode is not None and alternatives(decode) != [decode])
    if decode.__module__ in _STANDARD_MODULES:
        return decode not in _PARSE_BYTES
    return any(hasattr(decode, mark) for mark in _DATA_CLASS_MARKS)


def encoded(content: object, encode: Encoder | None, part: Part, headers: list[Any]) -> bytes | None:
    """The bytes of a key or value. It updates `headers` to go with them."""
    if content is None:
        return None
    if headers and (encode is not None or not isinstance(content, bytes | bytearray | memoryview)):
        # A schema id that was copied from the input would overrule the one in these new bytes.
        headers[:] = [header for header in headers if header[0] != f"__{part}_schema_id"]
    if encode is not None:
        if not callable(encode):
            raise TypeError(f"an encoder is a function from a {part} to bytes, not {encode!r}")
        codec: Any = encode  # Calling one such as `guardian.Avro` would decode.
        content = codec.encode(content) if isinstance(encode, Framed) else encode(content)
        if not isinstance(content, bytes | str | bytearray | memoryview):
            raise TypeError(f"the {part}'s encoder returned {type(content).__name__}, not bytes or text")
        if hasattr(encode, "headers"):
            added = dict(encode.headers(part))
            headers[:] = [*(header for header in headers if header[0] not in added), *added.items()]
    if isinstance(content, bytes):
        return content
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, bytearray | memoryview):
        return bytes(content)
    return _serialized(content, part)


def _serialized(content: Any, part: Part) -> bytes:
    if is_protobuf(type(content)):
        return bytes(content.SerializeToString())
    from guardian.codecs import json_writer  # It imports pydantic, which bytes and text do not need.

    try:
        data = json_writer.write(content)
    except ValueError as error:
        option = "encode" if part == "value" else "encode_key"
        raise TypeError(f"the {part} cannot be written as JSON ({error}); pass {option}=") from None
    # A UUID, a date or an enum is written as bare text, as a str is.
    if data.startswith(b'"') and not hasattr(content, "model_dump_json"):
        return str(json.loads(data)).encode()
    return data
