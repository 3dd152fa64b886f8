"""Protobuf's binary encoding of one message. The library's own errors do not say which field is damaged."""

from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass

from guardian.codecs.fields import FieldError
from guardian.codecs.framed import Read, Write

_MAX_EXPLAINED_DEPTH, _MAX_EXPLAINED_FIELDS = 8, 10_000
_VARINT, _LENGTH_PREFIXED, _WIDTHS = 0, 2, {1: 8, 5: 4}


def make_parser(kind: type[Message]) -> Read:
    from_string, has_required = kind.FromString, _has_required(kind.DESCRIPTOR, set())

    def parse(data: bytes) -> Any:
        try:
            message: Any = from_string(data)
        except (DecodeError, UnicodeDecodeError):
            path = list(_damaged_path(kind.DESCRIPTOR, data, _MAX_EXPLAINED_DEPTH))
            raise FieldError(path, f"the bytes are not a valid {kind.DESCRIPTOR.full_name}") from None
        if has_required and not message.IsInitialized():  # The parser lets this pass, unlike Java's.
            raise FieldError(message.FindInitializationErrors()[:1], "it is required, and missing")
        return message

    return parse


def make_writer(prefixes: Mapping[str, bytes]) -> Write:
    """`prefixes` has the full name of each message that may be written, and the bytes to put before it."""

    def write(value: Any) -> bytes:
        name = value.DESCRIPTOR.full_name if isinstance(value, Message) else ""
        try:
            if name not in prefixes:
                raise EncodeError(f"it is {name or type(value).__name__}, not {' or '.join(prefixes)}")
            data: bytes = prefixes[name] + value.SerializeToString()
        except EncodeError as error:
            raise ValueError(f"the value does not fit the schema: {error}") from None
        return data

    return write


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 127) << 7 * count
        if byte < 128:
            return number, position + count + 1
    raise ValueError("a number does not end")


def _has_required(descriptor: Any, seen: set[str]) -> bool:
    if descriptor is None or descriptor.full_name in seen:
        return False
    seen.add(descriptor.full_name)
    descriptor.CopyToProto(declared := DescriptorProto())
    return any(field.label == FieldDescriptorProto.LABEL_REQUIRED for field in declared.field) or any(
        _has_required(field.message_type, seen) for field in descriptor.fields
    )


def _damaged_path(descriptor: Any, data: bytes, depth: int) -> Iterator[str]:
    """Parse each field alone. Yield the name of the first that fails, and so on within it."""
    from_string, end = GetMessageClass(descriptor).FromString, 0
    for _ in range(_MAX_EXPLAINED_FIELDS):
        start, field, content = end, None, b""
        try:
            tag, end = read_varint(data, start)
            field, wire_type = descriptor.fields_by_number.get(tag >> 3), tag & 7
            if wire_type in (_VARINT, _LENGTH_PREFIXED):
                size, end = read_varint(data, end)
                if wire_type == _LENGTH_PREFIXED:
                    content, end = data[end : end + size], end + size
            end += _WIDTHS.get(wire_type, 0)
            from_string(data[start:end])
        except (DecodeError, ValueError):
            if field:
                yield field.name
                if field.message_type and depth:
                    yield from _damaged_path(field.message_type, content, depth - 1)
            return
