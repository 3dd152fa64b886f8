"""Encodes a request from plain values, in any supported version, and decodes its response."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, get_args

from kio.serial import entity_reader, entity_writer
from kio.serial.errors import SerialError

from guardian.kafka.admin.errors import CodecError

Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Api:
    """A kind of request, by kio's name and Kafka's key, and the versions of it that we can use."""

    name: str
    key: int
    oldest: int
    newest: int


class UnknownTag(CodecError):
    """The response has a tagged field that kio does not know. kio cannot skip such a field."""


def encode(api: Api, version: int, values: Fields, correlation_id: int, client_id: str) -> bytes:
    """Nested mappings become kio's entities. Fields that this version lacks are left out."""
    request = _schema(api.name, version, "request")
    header = {
        "request_api_key": api.key,
        "request_api_version": version,
        "correlation_id": correlation_id,
        "client_id": client_id,
    }
    buffer = io.BytesIO()
    try:
        for schema, content in (request.__header_schema__, header), (request, values):
            entity_writer(schema)(buffer, _entity(schema, content))
    except (SerialError, UnicodeError):
        raise CodecError("a name is too long, or is not valid text") from None
    return buffer.getvalue()


def decode(api: Api, version: int, data: bytes) -> tuple[int, Any]:
    """The correlation id and the response."""
    response = _schema(api.name, version, "response")
    try:
        header, size = entity_reader(response.__header_schema__)(data, 0)
        return header.correlation_id, entity_reader(response)(data, size)[0]
    except KeyError:
        raise UnknownTag("the broker's response has a field that this client does not know") from None
    except (SerialError, ValueError, OverflowError) as error:
        raise CodecError(f"the broker's response cannot be decoded: {error}") from None


@cache
def _schema(name: str, version: int, side: str) -> Any:
    module = import_module(f"kio.schema.{name}.v{version}.{side}")
    return getattr(module, f"{name}_{side}".title().replace("_", ""))


def _entity(schema: Any, values: Fields) -> Any:
    return schema(
        **{
            name: tuple(_entity(entry, each) for each in values[name])
            if entry and values[name] is not None
            else values[name]
            for name, entry in _fields(schema).items()
            if name in values
        }
    )


@cache
def _fields(schema: Any) -> dict[str, Any]:
    """Each field's name and, where it is an array of entities, their type."""

    def entry(annotation: Any) -> Any:
        found = (each if is_dataclass(each) else entry(each) for each in get_args(annotation))
        return next(filter(None, found), None)

    return {field.name: entry(field.type) for field in fields(schema)}
