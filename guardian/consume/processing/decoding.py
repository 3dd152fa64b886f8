"""Applies a handler's decoders to its records."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from guardian.codecs.framed import Framed, Part
from guardian.codecs.plain import Decoder
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.handler import Handler
from guardian.consume.record import Record
from guardian.retry import Inconclusive, NeverRetry, NotReady, RetryAfter

_NO_KEY = "the record has no key; to take such records, annotate the key with `| None`"
_NO_VALUE = "the record is a tombstone; to take tombstones, annotate the value with `| None`"


def decode(handler: Handler, records: Iterable[Record]) -> Future[Any] | None:
    """Decode in place, each record once. If a decoder is not ready, return the future that it waits for."""
    decode_key, decode_value = handler.decode_key, handler.decode
    try:
        for record in records:
            if not record._decoded:
                key = record.key
                if key is None:
                    if handler.needs_key:
                        raise NeverRetry(_NO_KEY)
                elif decode_key:
                    key = _apply(handler, decode_key, key, record, "key")
                if record.value is None:
                    if handler.needs_value:
                        raise NeverRetry(_NO_VALUE)
                elif decode_value:
                    record.value = _apply(handler, decode_value, record.value, record, "value")
                record.key, record._decoded = key, True
    except NotReady as pending:
        return pending.future
    return None


def _apply(handler: Handler, decoder: Decoder, data: bytes, record: Record, part: Part) -> Any:
    try:
        if isinstance(decoder, Framed):
            return decoder.read(data, record._message, part)
        return decoder(data)
    except (NotReady, RetryAfter, Inconclusive):
        raise
    except Exception as error:
        # The same bytes would fail again, unless the decoder needs something else, such as a registry.
        failure = diagnose(error, handler)
        kind = Inconclusive if failure.fault in ("downstream", "unknown") else NeverRetry
        raise kind(f"the {part} cannot be decoded: {failure.text}") from error
