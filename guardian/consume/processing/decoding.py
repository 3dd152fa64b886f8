"""Makes messages into the records that a handler is given: checked for age, and decoded."""

import time
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from guardian.codecs.plain import Decoder
from guardian.consume.handler import Handler
from guardian.consume.log import describe
from guardian.consume.record import Record, records_of
from guardian.retry import Expired, Inconclusive, NeverRetry, NotReady, RetryAfter


def preparer(handler: Handler) -> Callable[[list[Any]], Iterable[Record]]:
    """A function of messages. Going through its result raises at the first record that cannot be given."""
    if handler.decode or handler.decode_key or handler.expire_after:
        return lambda messages: map(_prepare, repeat(handler), records_of(messages))
    return records_of


def _prepare(handler: Handler, record: Record) -> Record:
    if handler.expire_after and (written := record.timestamp) is not None:
        age = time.time() - written
        if age > handler.expire_after:
            raise Expired(f"it is {age:,.1f} s old, and expire_after is {handler.expire_after:g} s")
    if handler.decode_key and record.key is not None:
        record.key = _decode(handler.decode_key, record.key, "key")
    if handler.decode and record.value is not None:
        record.value = _decode(handler.decode, record.value, "value")
    return record


def _decode(decoder: Decoder, data: bytes, part: str) -> Any:
    try:
        return decoder(data)
    except (NotReady, RetryAfter, Inconclusive):
        raise
    except Exception as error:
        raise NeverRetry(f"the {part} cannot be decoded: {describe(error)}") from None
