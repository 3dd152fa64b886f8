"""A record that its dead-letter topic cannot take whole is packed into bytes, and stored in parts."""

import hashlib
import io
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

PART_HEADERS = [("guardian.part", b"1")]


class Content(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, Any]]


class Parts(NamedTuple):
    """Where a dead letter's content is: at these earlier offsets of its own partition."""

    offsets: Sequence[int]
    sha256: str


def pack(content: Content) -> bytes:
    """A line of JSON with the lengths of the key, the value, and each header's name and value. Then all those."""
    fields = [content.key, content.value]
    for name, value in content.headers:
        fields += name.encode(), value
    lengths = [None if field is None else len(field) for field in fields]
    return b"".join([json.dumps(lengths).encode(), b"\n", *filter(None, fields)])


def unpack(packed: bytes, sha256: str) -> Content:
    """Raises ValueError unless these are the bytes that were packed."""
    if digest(packed) != sha256:
        raise ValueError("some of its parts are deleted or damaged")
    stream = io.BytesIO(packed)
    try:
        fields: Any = [None if size is None else stream.read(size) for size in json.loads(stream.readline())]
        key, value, *rest = fields
        return Content(key, value, list(zip(map(bytes.decode, rest[::2]), rest[1::2], strict=True)))
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise ValueError("its parts do not hold a record") from None


def digest(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()
