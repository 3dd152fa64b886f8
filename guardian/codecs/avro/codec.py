"""`Avro`: a decoder for handlers, and the matching encoder."""

import json
import ssl
from collections.abc import Sequence
from typing import Any

from guardian.codecs.avro import binary, schemas
from guardian.codecs.base import Codec
from guardian.codecs.framed import Read, Write
from guardian.codecs.registry import Entry, Headers, Schema
from guardian.codecs.sources import Source
from guardian.errors import ConfigError

_BYTES = ("bytes", {"type": "bytes"})  # Confluent's serializers write these with no length prefix.


class Avro(Codec):
    """Pass it as `decode=` or `decode_key=`.

    Records are read as `schema`, and written with it. With a `registry`, each record names the schema that it
    was written with, and `schema` may be left out. Without one, the writer's schema is `writer` or `schema`.
    `references` define the types that both use. `auth`, `headers` and `tls` are for the registry.
    """

    _kind = "AVRO"

    def __init__(
        self,
        schema: Source | None = None,
        *,
        registry: str | None = None,
        writer: Source | None = None,
        references: Sequence[Source] = (),
        auth: tuple[str, str] | None = None,
        headers: Headers | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(registry, auth, headers, tls, has_schema=schema is not None)
        self._schema = None if schema is None else _load_argument("schema", schema, references)
        if registry is None:
            writer_schema = self._schema if writer is None else _load_argument("writer", writer, references)
            self._read = _bare(binary.make_reader(writer_schema, self._schema))
            self._write = binary.make_writer(self._schema)
        elif writer is not None:
            raise ConfigError("remove writer=: with a registry, each record names its writer's schema")

    def _own_schema(self) -> Schema | None:
        return None if self._schema is None else Schema(schemas.text_of(self._schema))

    def _make_reader(self, entry: Entry, start: int) -> Read:
        writer = _parse_entry(entry)
        if writer in _BYTES and self._schema in (None, *_BYTES):
            return lambda data: data[start:]
        return binary.make_reader(writer, self._schema, start)

    def _make_writer(self, entry: Entry | None) -> Write:
        schema = _parse_entry(entry) if entry else self._schema
        return b"".__add__ if schema in _BYTES else binary.make_writer(schema)


def _bare(read: Read) -> Read:
    def read_with_hint(data: bytes) -> Any:
        try:
            return read(data)
        except ValueError as error:
            if data[:2] == b"\0\0":
                raise ValueError(f"{error}; if it has Confluent's framing, give registry=") from None
            raise

    return read_with_hint


def _load_argument(name: str, source: Source, references: Sequence[Source]) -> Any:
    schema, others = schemas.load(source), [schemas.load(reference) for reference in references]
    try:
        return schemas.complete(schema, others)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _parse_entry(entry: Entry) -> Any:
    references = map(json.loads, dict.fromkeys(entry.references.values()))
    # Registries hold many schemas with a default of the wrong type, and a writer's defaults are never read.
    return schemas.complete(json.loads(entry.text), references, check_defaults=False)
