"""Decoders that need a record's topic and headers as well as its bytes, to find its schema."""

from collections.abc import Callable
from typing import Any, Literal

from confluent_kafka import Message

Part = Literal["key", "value"]
Read = Callable[[bytes], Any]
Write = Callable[[Any], bytes]


class Framed:
    """A callable of bytes. A handler calls `read` instead, with the message that the bytes are part of."""

    def __call__(self, data: bytes) -> Any:
        return self.read(data, None, "value")

    def read(self, data: bytes, message: Message | None, part: Part) -> Any:
        raise NotImplementedError


def then(decoder: Read, step: Callable[[Any], Any]) -> Read:
    """A decoder that passes the result of `decoder` through `step`."""
    return _Then(decoder, step) if isinstance(decoder, Framed) else lambda data: step(decoder(data))


class _Then(Framed):
    def __init__(self, decoder: Framed, step: Callable[[Any], Any]) -> None:
        self._read, self._step = decoder.read, step

    def read(self, data: bytes, message: Message | None, part: Part) -> Any:
        return self._step(self._read(data, message, part))
