"""`Protobuf`: a decoder for handlers, and the matching encoder."""

import contextlib
import copy
import ssl
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from guardian.codecs import framing
from guardian.codecs.base import Codec, require
from guardian.codecs.encoder import Target, Writer
from guardian.codecs.framed import Read
from guardian.codecs.lookups import Lookups
from guardian.codecs.registry import Entry, Headers, Schema
from guardian.errors import ConfigError

with contextlib.suppress(ImportError):  # `require` reports it, once the format is used.
    from guardian.codecs.protobuf import binary, descriptors, indexes

if TYPE_CHECKING:
    from google.protobuf.message import Message


class Protobuf(Codec):
    """Pass it as `decode=` or `decode_key=`.

    `messages` are generated classes. With a `registry`, each record names its message, and is read as the class of
    that name; if there are no `messages`, classes are built from the registry's schemas. Without a registry, there is
    one class. `auth`, `headers` and `tls` are for the registry.
    """

    _kind = "PROTOBUF"

    def __init__(
        self,
        *messages: "type[Message]",
        registry: str | None = None,
        auth: tuple[str, str] | None = None,
        headers: Headers | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        require("google.protobuf", "protobuf", "protobuf")
        super().__init__(registry, auth, headers, tls, has_schema=bool(messages))
        self._use(messages)

    def with_types(self, messages: "Iterable[type[Message]]") -> "Protobuf":
        """A codec with the same registry, which gives these classes."""
        other = copy.copy(self)
        other._readers, other._writers = Lookups(other._fetch_reader), Lookups(other._fetch_writer)
        other._use(tuple(messages))
        return other

    def _use(self, messages: "tuple[type[Message], ...]") -> None:
        for each in messages:
            if not descriptors.is_message_class(each):
                raise ConfigError(f"Protobuf takes message classes that protoc generated, not {each!r:.100}")
        self.messages = messages
        self._classes = {each.DESCRIPTOR.full_name: each for each in messages}
        if self._registry is None:
            if len(self._classes) > 1:
                raise ConfigError("Protobuf needs registry=URL to tell several message classes apart")
            self._read = _bare(binary.make_parser(messages[0]))
            self._write = binary.make_writer(dict.fromkeys(self._classes, b""))

    def _check_target(self, target: Target) -> None:
        if len({each.DESCRIPTOR.file.name for each in self.messages}) > 1:
            raise ConfigError(
                "an encoder writes the messages of one .proto file; make a Protobuf for each file"
            )
        if target.in_header and len(self.messages) > 1:
            raise ConfigError(
                'with id_in="header", an encoder writes one message class; make a Protobuf for each'
            )

    def _check_header(self, header: bytes) -> None:
        if indexes.read(header, framing.size_of(header))[1] != len(header):
            raise ValueError("its header holds more than a schema id and the indexes of a message")

    def _own_schema(self) -> Schema | None:
        return descriptors.schema_of(self.messages[0].DESCRIPTOR.file) if self.messages else None

    def _make_reader(self, entry: Entry, start: int) -> Read:
        names = indexes.names_in(entry.text)
        classes = self._classes or descriptors.build_classes(entry, names.values())
        parsers = {path: binary.make_parser(classes[name]) for path, name in names.items() if name in classes}
        first = parsers.get((0,))

        def read(data: bytes) -> Any:
            if first and data[start : start + 1] == b"\0":
                return first(data[start + 1 :])
            path, end = indexes.read(data, start)
            if path in parsers:
                return parsers[path](data[end:])
            if path in names:
                raise ValueError(f"its message is {names[path]}, not {' or '.join(classes)}")
            raise ValueError(f"its schema has no message with the indexes {list(path)}")

        return read

    def _framed_writer(self, entry: Entry | None, frame: bytes, target: Target) -> Writer:
        """The frame ends with the indexes of the message, so each class has its own."""
        schema = entry or self._own_schema()
        assert schema
        frames = {
            name: frame + indexes.pack(path)
            for path, name in indexes.names_in(schema.text).items()
            if entry or name in self._classes
        }
        if not target.in_header:
            return Writer(binary.make_writer(frames), None)
        name, header = next(iter(frames.items()))
        return Writer(binary.make_writer({name: b""}), header)


def _bare(parse: Read) -> Read:
    """No message starts with the byte 0 or 1, so Confluent's framing can be skipped without a registry."""

    def read(data: bytes) -> Any:
        if data and data[0] < 2:
            framing.parse(data[: (size := framing.size_of(data))])
            data = data[indexes.read(data, size)[1] :]
        return parse(data)

    return read
