"""Confluent's framing, which names a record's schema: a zero byte and a number, or a one byte and a GUID.

It comes before the payload, or is the value of a header. For Protobuf, the indexes of a message follow the id.
"""

from uuid import UUID

from guardian.codecs.framed import Part
from guardian.codecs.registry import Id

HEADERS: dict[Part, str] = {"key": "__key_schema_id", "value": "__value_schema_id"}
NUMBER_SIZE, GUID_SIZE = 5, 17


def size_of(data: bytes) -> int:
    """The size of the id that `data` should start with."""
    return GUID_SIZE if data and data[0] else NUMBER_SIZE


def parse(frame: bytes) -> int | UUID:
    if len(frame) == GUID_SIZE and frame[0] == 1:
        return UUID(bytes=frame[1:])
    if len(frame) == NUMBER_SIZE and frame[0] == 0 and (number := int.from_bytes(frame[1:], signed=True)) > 0:
        return number
    raise ValueError("it has no schema id in Confluent's framing, neither at its start nor in a header")


def pack(schema_id: Id, *, in_header: bool) -> bytes:
    """As Confluent's serializers do, it puts the GUID in a header and the number in a payload."""
    if in_header and schema_id.guid:
        return b"\1" + schema_id.guid.bytes
    return b"\0" + schema_id.number.to_bytes(4)
