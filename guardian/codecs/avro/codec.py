"""`Avro`: a decoder for handlers, and the matching encoder."""

import asyncio
import json
import ssl
import struct
from collections.abc import Sequence
from typing import Any

from guardian.codecs.avro import binary, schemas
from guardian.codecs.avro.binary import Read, Write
from guardian.codecs.avro.lookups import ReaderCache
from guardian.codecs.avro.schemas import Source
from guardian.codecs.registry import Entry, Headers, Registry
from guardian.errors import ConfigError, GuardianError
from guardian.retry import Inconclusive, NotReady, RetryAfter

_FRAME = struct.Struct(">bi")  # Confluent's framing: a zero byte, then the schema id.
_BYTES = ("bytes", {"type": "bytes"})  # Confluent's serializers write these with no length prefix.


class Avro:
    """Pass it as `decode=` or `decode_key=`.

    Records are read as `schema`, and written with it. With a `registry`, each record names the schema that it
    was written with, and `schema` may be left out. Without one, the writer's schema is `writer` or `schema`.
    `references` define the types that both use. `auth`, `headers` and `tls` are for the registry.
    """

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
        self._schema = None if schema is None else _load_argument("schema", schema, references)
        self._registry = None if registry is None else Registry(registry, auth, headers, tls)
        self._cache = None
        if self._registry:
            if writer is not None:
                raise ConfigError("remove writer=: with a registry, each record names its writer's schema")
            self._cache = ReaderCache(self._registry, self._make_reader)
        elif schema is None or auth or headers or tls:
            raise ConfigError("Avro needs registry=URL" + (", or a schema" if schema is None else ""))
        else:
            writer_schema = self._schema if writer is None else _load_argument("writer", writer, references)
            self._read = binary.make_reader(writer_schema, self._schema)
            self._write = binary.make_writer(self._schema)

    def __call__(self, data: bytes) -> Any:
        """Decode for a handler. It never blocks: it raises NotReady, and is called again once the schema is fetched."""
        if (cache := self._cache) is None:
            try:
                return self._read(data)
            except ValueError as error:
                if data[:2] == b"\0\0":
                    raise ValueError(f"{error}; if it has Confluent's framing, give registry=") from None
                raise
        magic, schema_id = _FRAME.unpack_from(data) if len(data) >= _FRAME.size else (1, 0)
        if magic or schema_id < 1:
            raise ValueError("it does not start with Confluent's framing, a zero byte and a schema's id")
        return (cache.readers.get(schema_id) or cache.reader(schema_id))(data)

    def decode(self, data: bytes) -> Any:
        """Decode outside a handler, as in a script or a test. It blocks while a schema is fetched."""
        while True:
            try:
                return self(data)
            except NotReady as pending:
                pending.future.result()
            except RetryAfter as outage:
                raise GuardianError(outage.args[1]) from None
            except Inconclusive as error:
                raise ValueError(str(error)) from None

    def encode(self, value: Any) -> bytes:
        """The bytes of `value`, with no framing."""
        if self._registry:
            raise ConfigError(
                'with a registry, encode through a subject: encode = avro.encoder("orders-value")'
            )
        return self._write(value)

    def encoder(self, subject: str, *, register: bool = True) -> Write:
        """Return a function that encodes a value in Confluent's framing. This call blocks; that function does not.

        It writes with `schema`, which is registered under `subject` if it is new there and `register` allows.
        With no `schema`, it writes with the subject's latest version.
        """
        if self._registry is None:
            raise ConfigError("a subject needs registry=URL; with a fixed schema, use avro.encode(value)")
        schema, schema_id = self._schema, None
        if schema is not None:
            schema_id = self._registry.id_of(subject, schema, register=register)
        elif entry := self._registry.latest(subject):
            schema, schema_id = _parse_entry(entry), entry.id
        if schema_id is None:
            what = "any schema" if schema is None else "this schema"
            raise GuardianError(
                f"the schema registry at {self._registry.url} does not have {what} under {subject!r}"
            )
        frame = _FRAME.pack(0, schema_id)
        return frame.__add__ if schema in _BYTES else binary.make_writer(schema, frame)

    async def encoder_async(self, subject: str, *, register: bool = True) -> Write:
        """`encoder`, without blocking the event loop."""
        return await asyncio.to_thread(self.encoder, subject, register=register)

    def _make_reader(self, entry: Entry) -> Read:
        writer = _parse_entry(entry)
        if writer in _BYTES and self._schema in (None, *_BYTES):
            return lambda data: data[_FRAME.size :]
        return binary.make_reader(writer, self._schema, _FRAME.size)


def _load_argument(name: str, source: Source, references: Sequence[Source]) -> Any:
    schema, others = schemas.load(source), [schemas.load(reference) for reference in references]
    try:
        return schemas.complete(schema, others)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _parse_entry(entry: Entry) -> Any:
    if entry.kind != "AVRO":
        raise ValueError(f"it is {entry.kind}, not Avro")
    # Registries hold many schemas with a default of the wrong type, and a writer's defaults are never read.
    return schemas.complete(json.loads(entry.text), map(json.loads, entry.references), check_defaults=False)
