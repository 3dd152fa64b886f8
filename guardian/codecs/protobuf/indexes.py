"""Message indexes, which say in Confluent's framing which message of a .proto file a record holds.

(1, 0) is the first message that is nested in the file's second.
"""

import re
from collections.abc import Iterable, Iterator

from google.protobuf.descriptor_pb2 import DescriptorProto

from guardian.codecs.protobuf.binary import read_varint
from guardian.codecs.protobuf.descriptors import deserialize

Path = tuple[int, ...]

_MAX_DEPTH = 100
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.]+|\S)""", re.DOTALL
)


def read(data: bytes, position: int) -> tuple[Path, int]:
    """The path at `position`, and where it ends. It is a count and the indexes, as zigzag varints; 0 means (0,)."""
    numbers: list[int] = []
    try:
        while not numbers or len(numbers) <= numbers[0]:
            number, position = read_varint(data, position)
            if number & 1 or len(numbers) > _MAX_DEPTH:
                raise ValueError
            numbers.append(number >> 1)
    except ValueError:
        raise ValueError("its schema id is not followed by the indexes of a message") from None
    return tuple(numbers[1:]) or (0,), position


def pack(path: Path) -> bytes:
    out = bytearray()
    for number in [0] if path == (0,) else [len(path), *path]:
        number <<= 1
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def names_in(schema: str) -> dict[Path, str]:
    """The full name of each message in a registered schema, in the file's order."""
    file = deserialize(schema)
    package, names = (file.package, dict(_in_descriptors(file.message_type))) if file else _in_text(schema)
    return {path: f"{package}.{name}".lstrip(".") for path, name in names.items()}


def _in_descriptors(
    messages: Iterable[DescriptorProto], parent: Path = (), prefix: str = ""
) -> Iterator[tuple[Path, str]]:
    for index, message in enumerate(messages):
        yield (path := (*parent, index)), prefix + message.name
        yield from _in_descriptors(message.nested_type, path, f"{prefix}{message.name}.")


def _in_text(text: str) -> tuple[str, dict[Path, str]]:
    """The package and the messages. As in Confluent's Java client, a `map<>` field takes no index."""
    tokens = ["", "", *filter(None, _TOKEN.findall(text))]
    package, names, counts = "", dict[Path, str](), dict[Path, int]()
    blocks: list[Path | None] = [()]  # None for a block that is not a message.
    for keyword, name, token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        parent = blocks[-1]
        if token == "{" and keyword == "message" and parent is not None:
            counts[parent] = counts.get(parent, -1) + 1
            blocks.append(path := (*parent, counts[parent]))
            names[path] = f"{names[parent]}.{name}" if parent else name
        elif token == "{":
            blocks.append(None)
        elif token == "}" and parent != ():
            blocks.pop()
        elif token == ";" and keyword == "package" and parent == ():
            package = name
    return package, names
