"""Validates a record's bytes before fastavro reads them.

fastavro trusts its input. It follows nesting until the C stack overflows, builds an array of 2**60 nulls,
converts a huge decimal in quadratic time, and takes a negative index for a union's last branch.
"""

from collections.abc import Callable
from typing import Any

from fastavro.read import LOGICAL_READERS

from guardian.codecs.fields import FieldError

MAX_DEPTH = 32  # fastavro 1.15 stops at 200 of its own levels, and a record can take six of them
MAX_VALUES = 1_000_000
MAX_DECIMAL_BYTES = 1024

_BASE_VALUES = 10_000  # beyond these, values are allowed in proportion to the record's size
_VALUES_PER_BYTE = 16
_TOO_MANY = f"it claims more values than its size can hold, or over {MAX_VALUES:,}"
_ENDS_EARLY = "it ends before its schema does"
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}

# Takes the record, where a value starts, its depth, and the values still allowed. Returns where the value ends.
Step = Callable[[bytes, int, int, list[int]], int]


def make_validator(schema: Any, *, explain: bool = False) -> Callable[[bytes, int], None]:
    """A check that bytes hold, from a position to their end, one value of `schema` that is safe to read.

    With `explain` it is slower, also checks text and logical types, and names the field that fails.
    """
    step = _compile(schema, {}, explain)

    def check(data: bytes, start: int) -> None:
        size = len(data)
        allowed = _BASE_VALUES + _VALUES_PER_BYTE * size
        try:
            end = step(data, start, 0, [allowed if allowed < MAX_VALUES else MAX_VALUES])
        except IndexError:
            end = size + 1
        if end > size:
            raise ValueError(_ENDS_EARLY)
        if end < size:
            raise ValueError(f"{size - end:,} bytes are left at the end of its schema")

    return check


def is_flat(schema: Any) -> bool:
    """Whether it has no union, enum, collection, decimal or named reference, and so is safe without a check."""
    match schema:
        case {"type": "record", "fields": fields}:
            return all(is_flat(field["type"]) for field in fields)
        case {"type": kind}:
            return schema.get("logicalType") != "decimal" and is_flat(kind)
    return schema in (*_WIDTHS, "int", "long", "string", "bytes", "fixed")


def _compile(schema: Any, named: dict[str, Step], explain: bool) -> Step:
    match schema:
        case {"type": "int" | "long" | "string" as kind, "logicalType": _} if explain:
            return _logical(_compile(kind, named, explain), schema)
        case "string" if explain:
            return _text
        case [*branches]:
            return _choice([_compile(branch, named, explain) for branch in branches])
        case {"type": "record" | "error", "name": name, "fields": fields}:
            steps: list[Step] = []
            named[name] = _record(steps)  # before its fields, which may refer to it
            for field in fields:
                step = _compile(field["type"], named, explain)
                steps.append(_field(field["name"], step) if explain else step)
            return named[name]
        case {"type": "enum", "name": name, "symbols": symbols}:
            return named.setdefault(name, _choice([_fixed(0)] * len(symbols)))
        case {"type": "fixed", "name": name, "size": size}:
            return named.setdefault(name, _fixed(size))
        case {"type": "array", "items": items}:
            return _blocks([_compile(items, named, explain)])
        case {"type": "map", "values": values}:
            return _blocks([_length_prefixed, _compile(values, named, explain)])
        case {"type": "bytes", "logicalType": "decimal"}:
            return _decimal
        case {"type": primitive}:
            return _compile(primitive, named, explain)
        case "int" | "long":
            return _integer
        case "string" | "bytes":
            return _length_prefixed
    return _fixed(_WIDTHS[schema]) if schema in _WIDTHS else named[schema]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """A zigzag varint, and where it ends."""
    bits = shift = 0
    while (byte := data[position]) > 127:
        bits |= (byte & 127) << shift
        position += 1
        shift += 7
        if shift > 63:
            raise ValueError("a number is longer than 64 bits")
    bits |= byte << shift
    return (bits >> 1) ^ -(bits & 1), position + 1


def _integer(data: bytes, position: int, depth: int, budget: list[int]) -> int:
    end = position
    while data[end] > 127:
        end += 1
        if end - position > 9:
            raise ValueError("a number is longer than 64 bits")
    return end + 1


def _length_prefixed(data: bytes, position: int, depth: int, budget: list[int]) -> int:
    if not (byte := data[position]) & 129:  # one byte, and not negative
        return position + 1 + (byte >> 1)
    size, position = _varint(data, position)
    if size < 0:
        raise ValueError("a length is negative")
    return position + size


def _decimal(data: bytes, position: int, depth: int, budget: list[int]) -> int:
    if _varint(data, position)[0] > MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal is longer than {MAX_DECIMAL_BYTES:,} bytes")
    return _length_prefixed(data, position, depth, budget)


def _text(data: bytes, position: int, depth: int, budget: list[int]) -> int:
    end = _length_prefixed(data, position, depth, budget)
    if end <= len(data):
        data[_varint(data, position)[1] : end].decode()
    return end


def _logical(underlying: Step, schema: Any) -> Step:
    convert = LOGICAL_READERS.get(f"{schema['type']}-{schema['logicalType']}")

    def step(data: bytes, position: int, depth: int, budget: list[int]) -> int:
        end = underlying(data, position, depth, budget)
        if convert and end <= len(data):
            number, start = _varint(data, position)
            try:
                convert(data[start:end].decode() if schema["type"] == "string" else number, schema, None)
            except (ValueError, ArithmeticError) as error:
                raise ValueError(f"it is not a valid {schema['logicalType']}: {error}") from None
        return end

    return step


def _field(name: str, value: Step) -> Step:
    def step(data: bytes, position: int, depth: int, budget: list[int]) -> int:
        try:
            end = value(data, position, depth, budget)
        except IndexError:
            end = len(data) + 1
        except ValueError as error:
            raise FieldError([name], error) from None
        if end > len(data):
            raise FieldError([name], _ENDS_EARLY)
        return end

    return step


def _fixed(width: int) -> Step:
    return lambda data, position, depth, budget: position + width


def _choice(branches: list[Step]) -> Step:
    def step(data: bytes, position: int, depth: int, budget: list[int]) -> int:
        index, position = _varint(data, position)
        if not 0 <= index < len(branches):
            raise ValueError(f"a union or enum of {len(branches)} has no choice {index}")
        return branches[index](data, position, depth, budget)

    return step


def _record(fields: list[Step]) -> Step:
    def step(data: bytes, position: int, depth: int, budget: list[int]) -> int:
        budget[0] -= len(fields)
        if budget[0] < 0:
            raise ValueError(_TOO_MANY)
        if depth >= MAX_DEPTH:
            raise ValueError(f"its records are nested more than {MAX_DEPTH} deep")
        depth += 1
        for field in fields:
            position = field(data, position, depth, budget)
        return position

    return step


def _blocks(parts: list[Step]) -> Step:
    def step(data: bytes, position: int, depth: int, budget: list[int]) -> int:
        while True:
            count, position = _varint(data, position)
            if not count:
                return position
            if count < 0:  # the block's size in bytes follows
                count, position = -count, _varint(data, position)[1]
            budget[0] -= count
            if budget[0] < 0:
                raise ValueError(_TOO_MANY)
            for _ in range(count):
                for part in parts:
                    position = part(data, position, depth, budget)

    return step
