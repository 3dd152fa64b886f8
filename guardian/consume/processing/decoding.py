"""Applies a handler's decoders to its records."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from guardian.codecs.plain import Decoder
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.handler import Handler
from guardian.consume.record import Record
from guardian.retry import Inconclusive, NeverRetry, NotReady, RetryAfter


def decode(handler: Handler, records: Iterable[Record]) -> Future[Any] | None:
    """Decode in place, each record once. If a decoder is not ready, return the future that it waits for."""
    decode_key, decode_value = handler.decode_key, handler.decode
    try:
        for record in records:
            if not record._decoded:
                key = record.key
                if decode_key and key is not None:
                    key = _apply(handler, decode_key, key, "key")
                if decode_value and record.value is not None:
                    record.value = _apply(handler, decode_value, record.value, "value")
                record.key, record._decoded = key, True
    except NotReady as pending:
        return pending.future
    return None


def _apply(handler: Handler, decoder: Decoder, data: bytes, part: str) -> Any:
    try:
        return decoder(data)
    except (NotReady, RetryAfter, Inconclusive):
        raise
    except Exception as error:
        # The same bytes would fail again, unless the decoder needs something else, such as a registry.
        failure = diagnose(error, handler)
        kind = Inconclusive if failure.fault in ("downstream", "unknown") else NeverRetry
        raise kind(f"the {part} cannot be decoded: {failure.text}") from error
