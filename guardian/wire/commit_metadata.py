"""Commit metadata: which offsets beyond the committed one are already finished.

Version 1 is `guardian:1:<committed offset>:<base64>`. The bytes are zlib over unsigned LEB128 numbers, in
pairs: how many offsets to skip, and how many are finished.
"""

import base64
import re
import zlib
from collections.abc import Iterator, Sequence

# Below the broker's default `offset.metadata.max.bytes`, 4,096.
MAX_LENGTH = 4000
_MAX_RANGES = 20_000
_MAX_BYTES = _MAX_RANGES * 2 * 10
# confluent-kafka stores a trailing NUL with the text, and every other client returns it.
_VERSION_1 = re.compile(r"guardian:1:([0-9]{1,19}):([A-Za-z0-9+/=]+)\x00?")


def encode(committed: int, finished: Sequence[range], max_length: int = MAX_LENGTH) -> str:
    """Encode ascending ranges. If they do not all fit, the highest are left out.

    A record that is left out is processed again. Every later record with its key must then be processed
    again too, or the older write would overwrite the newer.
    """
    finished = finished[:_MAX_RANGES]
    while finished:
        packed = base64.b64encode(zlib.compress(bytes(_pack(committed, finished)))).decode()
        text = f"guardian:1:{committed}:{packed}"
        if len(text) <= max_length:
            return text
        finished = finished[: int(len(finished) * max_length / len(text) * 0.95)]
    return ""


def decode(committed: int, metadata: str | None) -> list[range]:
    """The finished ranges. Empty if the metadata is not Guardian's, is damaged, or is for another offset."""
    match = _VERSION_1.fullmatch(metadata or "")
    if not match or int(match[1]) != committed:
        return []
    inflater = zlib.decompressobj()
    try:
        numbers = list(_unpack(inflater.decompress(base64.b64decode(match[2]), _MAX_BYTES)))
        pairs = list(zip(numbers[::2], numbers[1::2], strict=True))
    except (ValueError, zlib.error):
        return []
    finished, position = [], committed
    for gap, length in pairs:
        finished.append(range(position + gap, position := position + gap + length))
    return finished if inflater.eof and position < 2**63 else []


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
