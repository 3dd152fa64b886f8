"""What Avro, Protobuf and JSON Schema share: finding a record's schema, and the id of a schema to write with."""

import asyncio
import importlib
import math
import ssl
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal
from uuid import UUID

from confluent_kafka import Message

from guardian.codecs import framing
from guardian.codecs.encoder import Encoder, Target, Writer
from guardian.codecs.framed import Framed, Part, Read, Write
from guardian.codecs.framing import GUID_SIZE, HEADERS, NUMBER_SIZE
from guardian.codecs.lookups import Lookups, UnknownSchema, UnusableSchema, wait_for
from guardian.codecs.registry import Entry, Headers, Registry, Schema, WrongFormat
from guardian.errors import ConfigError, GuardianError
from guardian.kafka.headers import read_headers
from guardian.retry import Inconclusive, RetryAfter

_MAX_RECHECKS, _RECHECK_WINDOW, _RECHECK_DELAY = 16, 10.0, 1.0

_ReaderKey = tuple[bytes, str | None, Part]  # The id as it is framed, and the topic and part of its subject.


class Codec(Framed):
    """A format sets `_kind`, defines the three methods at the end and, with no registry, `_read` and `_write`."""

    gives_json: ClassVar[bool] = False
    _kind: ClassVar[str]
    _read: Read
    _write: Write

    def __init__(
        self,
        registry: str | None,
        auth: tuple[str, str] | None,
        headers: Headers | None,
        tls: ssl.SSLContext | None,
        *,
        has_schema: bool,
    ) -> None:
        if registry is None and (not has_schema or auth or headers or tls):
            raise ConfigError(
                f"{type(self).__name__} needs registry=URL{'' if has_schema else ', or a schema'}"
            )
        self._registry = None if registry is None else Registry(registry, self._kind, auth, headers, tls)
        self._readers = Lookups(self._fetch_reader)
        self._writers = Lookups(self._fetch_writer)
        self._recheck_times = deque([-math.inf] * _MAX_RECHECKS, maxlen=_MAX_RECHECKS)

    def read(self, data: bytes, message: Message | None, part: Part) -> Any:
        """Decode for a handler. It never blocks: it raises NotReady, and is called again once the schema is fetched."""
        if self._registry is None:
            return self._read(data)
        topic = None
        if message is not None:
            topic = message.topic()
            if (headers := read_headers(message)) and (header := dict(headers).get(HEADERS[part])):
                self._check_header(header)
                data = header + data
        key = data[: GUID_SIZE if data and data[0] else NUMBER_SIZE], topic, part
        if not (read := self._readers.found.get(key)):
            framing.parse(key[0])
            read = self._readers.get(key)
        return read(data)

    def decode(
        self,
        data: bytes,
        *,
        topic: str | None = None,
        headers: Mapping[str, bytes | None] | Iterable[tuple[str, bytes | None]] | None = None,
        part: Part = "value",
    ) -> Any:
        """Decode outside a handler, as in a script or a test. It blocks while a schema is fetched."""
        message = Message(topic=topic, headers=list(dict(headers or ()).items()))
        try:
            return wait_for(lambda: self.read(data, message, part))
        except RetryAfter as outage:
            raise GuardianError(outage.args[1]) from outage
        except Inconclusive as error:
            raise ValueError(str(error)) from None

    def encode(self, value: Any) -> bytes:
        """The bytes of `value`, with no framing."""
        if self._registry:
            raise ConfigError('with a registry, encode through a subject: codec.encoder("orders-value")')
        return self._write(value)

    def encoder(
        self, subject: str, *, register: bool = True, id_in: Literal["payload", "header"] = "payload"
    ) -> Encoder:
        """Return a function that encodes a value in Confluent's framing.

        It writes with this codec's schema, which is registered under `subject` if it is new there and `register`
        allows. With no schema, it writes with the subject's latest version.

        It waits for the registry's answer, except on an event loop. An outage is no error here: the function asks
        again when it is used, and a handler's records wait until it has the id.
        """
        if self._registry is None:
            raise ConfigError("a subject needs registry=URL; with a fixed schema, use codec.encode(value)")
        if id_in not in ("payload", "header"):
            raise ConfigError(f'id_in is "payload" or "header", not {id_in!r}')
        target = Target(subject, register, id_in == "header")
        self._check_target(target)
        return Encoder(target, self._writers, self._fetch_writer)

    async def encoder_async(
        self, subject: str, *, register: bool = True, id_in: Literal["payload", "header"] = "payload"
    ) -> Encoder:
        """`encoder`, which awaits the registry's answer, and so raises if that is a refusal."""
        return await asyncio.to_thread(self.encoder, subject, register=register, id_in=id_in)

    def _fetch_reader(self, key: _ReaderKey) -> Read:
        frame, topic, part = key
        schema_id = framing.parse(frame)
        try:
            entry = self._fetch_entry(schema_id, f"{topic}-{part}" if topic else None)
        except WrongFormat as error:
            raise UnusableSchema(f"schema {schema_id} cannot be used: {error}") from None
        try:
            return self._make_reader(entry, len(frame))
        except GuardianError:  # This program lacks something, so the records are not at fault.
            raise
        except Exception as error:
            raise UnusableSchema(f"schema {schema_id} cannot be used: {error}") from None

    def _fetch_entry(self, schema_id: int | UUID, subject: str | None) -> Entry:
        assert self._registry
        entry = self._registry.by_id(schema_id, subject)
        # A new schema may not have reached this replica yet, so check again. The rate of rechecks is limited,
        # or a run of invalid ids would cost one wait each.
        if entry is None and time.monotonic() - self._recheck_times[0] > _RECHECK_WINDOW:
            self._recheck_times.append(time.monotonic())
            time.sleep(_RECHECK_DELAY)
            entry = self._registry.by_id(schema_id, subject)
        if entry is None:
            raise UnknownSchema(self._registry.error(f"has no schema {schema_id}"))
        return entry

    def _fetch_writer(self, target: Target) -> Writer:
        assert self._registry
        subject, entry = target.subject, None
        try:
            if schema := self._own_schema():
                schema_id = self._registry.id_of(subject, schema, register=target.register)
            elif latest := self._registry.latest(subject):
                schema_id, entry = latest
            else:
                raise self._registry.error(f"does not have any schema under {subject!r}")
            return self._framed_writer(entry, framing.pack(schema_id, in_header=target.in_header), target)
        except ValueError as error:
            raise self._registry.error(
                f"has a schema under {subject!r} that cannot be used: {error}"
            ) from None

    def _framed_writer(self, entry: Entry | None, frame: bytes, target: Target) -> Writer:
        write = self._make_writer(entry)
        return Writer(write, frame) if target.in_header else Writer(lambda value: frame + write(value), None)

    def _check_target(self, target: Target) -> None:
        """Raise ConfigError if this codec cannot write so."""

    def _check_header(self, header: bytes) -> None:
        if len(header) != framing.size_of(header):
            raise ValueError("its header does not hold a schema id in Confluent's framing")

    def _own_schema(self) -> Schema | None:
        """The schema that the user gave, as it is registered."""
        raise NotImplementedError

    def _make_reader(self, entry: Entry, start: int) -> Read:
        """A function that decodes, from byte `start`, what was written with `entry`."""
        raise NotImplementedError

    def _make_writer(self, entry: Entry | None) -> Write:
        """A function that encodes with `entry`, or else with the user's schema."""
        raise NotImplementedError


def require(module: str, extra: str, package: str) -> None:
    """Formats import their libraries late, so that `from guardian import *` needs no extra."""
    try:
        importlib.import_module(module)
    except ImportError:
        raise ConfigError(f"this format needs Guardian's {extra} extra: `pip install {package}`") from None
