"""Commit metadata: which offsets beyond the committed one are already finished, and in which log.

Version 1 is `guardian:1:<committed offset>:<base64>`. The bytes are zlib over unsigned LEB128 numbers, in
pairs: how many offsets to skip, and how many are finished. A `LogIdentity` may follow the end of the zlib
stream, where a reader that does not know it ignores it.
"""

import base64
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

# Below the broker's default `offset.metadata.max.bytes`, 4,096.
MAX_LENGTH = 4000
_MAX_RANGES = 20_000
_MAX_BYTES = _MAX_RANGES * 2 * 10
# confluent-kafka stores a trailing NUL with the text, and every other client returns it.
_VERSION_1 = re.compile(r"guardian:1:([0-9]{1,19}):([A-Za-z0-9+/=]+)\x00?")
_IDENTITY = struct.Struct(">16sii")


class LogIdentity(NamedTuple):
    """The log that a commit's offsets belong to. Kafka stores a commit under the topic's name alone."""

    topic_id: UUID | None  # None where the broker has no topic ids.
    initial_partitions: int  # How many the topic had when the group began to read it; 0 if it came later.
    leader_epoch: int = -1  # No finished record has a higher one. Negative if unknown.


def encode(
    committed: int, finished: Sequence[range], max_length: int = MAX_LENGTH, log: LogIdentity | None = None
) -> str:
    """Encode ascending ranges. If they do not all fit, the highest are left out.

    A record that is left out is processed again. Every later record with its key must then be processed
    again too, or the older write would overwrite the newer.
    """
    finished = finished[:_MAX_RANGES]
    identity = _IDENTITY.pack(log.topic_id.bytes if log.topic_id else b"", *log[1:]) if log else b""
    while finished or identity:
        packed = base64.b64encode(zlib.compress(bytes(_pack(committed, finished))) + identity).decode()
        text = f"guardian:1:{committed}:{packed}"
        if len(text) <= max_length:
            return text
        if not finished:
            break
        finished = finished[: int(len(finished) * max_length / len(text) * 0.95)]
    return ""


def encode_whole(committed: int, finished: Sequence[range], log: LogIdentity | None) -> str | None:
    """The same with no range left out, whatever the length. None if a reader would not take so many."""
    return encode(committed, finished, 2 * _MAX_BYTES, log) if len(finished) <= _MAX_RANGES else None


def decode(committed: int, metadata: str | None) -> list[range]:
    """The finished ranges. Empty if the metadata is not Guardian's, is damaged, or is for another offset."""
    return decode_with_log(committed, metadata)[0]


def decode_with_log(committed: int, metadata: str | None) -> tuple[list[range], LogIdentity | None]:
    """The same, and the log that the commit was made for, if the metadata says."""
    match = _VERSION_1.fullmatch(metadata or "")
    if not match or int(match[1]) != committed:
        return [], None
    inflater = zlib.decompressobj()
    try:
        numbers = list(_unpack(inflater.decompress(base64.b64decode(match[2]), _MAX_BYTES)))
        pairs = list(zip(numbers[::2], numbers[1::2], strict=True))
    except (ValueError, zlib.error):
        return [], None
    finished, position = [], committed
    for gap, length in pairs:
        finished.append(range(position + gap, position := position + gap + length))
    if not inflater.eof or position >= 2**63:
        return [], None
    if len(inflater.unused_data) < _IDENTITY.size:
        return finished, None
    topic_id, *rest = _IDENTITY.unpack_from(inflater.unused_data)
    return finished, LogIdentity(UUID(bytes=topic_id) if any(topic_id) else None, *rest)


def _pack(position: int, finished: Sequence[range]) -> Iterator[int]:
    for offsets in finished:
        for number in (offsets.start - position, len(offsets)):
            while number > 0x7F:
                yield number & 0x7F | 0x80
                number >>= 7
            yield number
        position = offsets.stop


def _unpack(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte <= 0x7F:
            yield number
            number = shift = 0
        elif shift > 63:
            raise ValueError("a number is too long")
