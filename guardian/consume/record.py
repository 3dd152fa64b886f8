"""What a handler is given."""

from collections.abc import Iterable
from typing import Any, Generic

from confluent_kafka import Message
from typing_extensions import TypeVar

from guardian.kafka.headers import read_headers
from guardian.retry import NeverRetry

Value = TypeVar("Value", default=Any)
Key = TypeVar("Key", default=Any)


class ReplayedMessage(Message):
    """A message that was rebuilt from its dead letter."""


class Record(Generic[Value, Key]):
    """One Kafka record. A handler that takes `Record[Order]` or `Record[Order, str]` gets them decoded.

    Otherwise `key` and `value` are bytes or None, unless the handler has `decode=` or `decode_key=`.
    """

    __slots__ = ("_decoded", "_message", "attempt", "key", "value")

    _decoded: bool
    _message: Any
    attempt: int  # 1 on the first try in this process.
    key: Key
    value: Value

    @property
    def topic(self) -> str:
        topic: str = self._message.topic()
        return topic

    @property
    def partition(self) -> int:
        partition: int = self._message.partition()
        return partition

    @property
    def offset(self) -> int:
        offset: int = self._message.offset()
        return offset

    @property
    def headers(self) -> list[tuple[str, bytes | None]]:
        """In order. A name may repeat; `dict(record.headers)` keeps the last of each."""
        if (headers := read_headers(self._message)) is None:
            raise NeverRetry("a header's name is not UTF-8")
        return list(headers)

    @property
    def timestamp(self) -> float | None:
        """Seconds since the epoch, like `time.time()`."""
        milliseconds: int = self._message.timestamp()[1]
        return milliseconds / 1000 if milliseconds >= 0 else None

    @property
    def replayed(self) -> bool:
        """It comes from `guardian dlq replay`, so later records of its key may have been handled already."""
        return isinstance(self._message, ReplayedMessage)

    def __repr__(self) -> str:
        return f"<Record {self.topic}[{self.partition}]@{self.offset}>"


def record_of(message: Any, attempt: int = 1) -> Record:
    record: Record = Record()  # Setting the fields here is a third faster than an __init__.
    record._decoded = False
    record._message = message
    record.attempt = attempt
    record.key = message.key()
    record.value = message.value()
    return record


def sizes_of(messages: Iterable[Any]) -> list[int]:
    """The bytes in each message's key, value and headers."""
    sizes = []
    for message in messages:
        size = len(message) + len(message.key() or b"")
        if headers := read_headers(message):
            size += sum(len(name) + len(value or b"") for name, value in headers)
        sizes.append(size)
    return sizes
