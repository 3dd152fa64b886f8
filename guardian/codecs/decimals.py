"""Keeps the digits and the scale of a Decimal that is sent as a JSON number.

pydantic reads such a number through a float, and has no option not to. So a record with a number that a float
would change is parsed here first, and the numbers for Decimal fields are put in quotes. A `before` validator, or a
union such as `str | Decimal`, would notice the quotes. Then pydantic gets Python values, with `_Number`s in them.
"""

import json
import re
from collections.abc import Callable
from contextvars import ContextVar
from decimal import Context, Decimal
from typing import Any

from pydantic_core import SchemaValidator, core_schema, to_json

from guardian.codecs import core_schemas
from guardian.codecs.decimal_positions import Position, root_of

_Found = tuple[Any, Any, bool]  # A dict or list, the key of a number in it, and whether that may be quoted.

# A float keeps a number of up to 14 digits, unless that ends in a zero or has an exponent. Each of the two
# patterns starts with a literal, which makes the search several times faster.
_has_long_or_padded = re.compile(rb"\.(?:\d*0|\d{8,}|(?<=\d{8}\.)\d+)(?![^\s,\]}])").search
_has_exponent = re.compile(rb"0e[-+]?0+(?![^\s,\]}])").search
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789E", b"000000000e")
# Each float is left as the bytes that were sent. `to_json` writes bytes in quotes.
_parse = json.JSONDecoder(parse_float=str.encode).decode
_document: ContextVar[Any] = ContextVar("document")


def exact(schema: Any, validate_json: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    """`validate_json` for UTF-8, with exact Decimals. It is that same function if `schema` has none."""
    if not (root := root_of(schema)):
        return validate_json
    # It ignores its JSON and validates `_document`. With `validate_python`, validators would not be in JSON mode.
    of_document = SchemaValidator(
        core_schema.no_info_before_validator_function(lambda _: _document.get(), schema)
    )
    is_strict = core_schemas.is_strict(schema)

    def validate(data: bytes) -> Any:
        if not (_has_long_or_padded(data) or _has_exponent(data.translate(_DIGITS_TO_ZERO))):
            return validate_json(data)
        numbers: list[_Found] = []
        try:
            box = [_parse(data.decode())]
            has_text_union = _find_decimals({}, root, box, numbers)
            quoted = to_json(box[0])
        except (ValueError, RecursionError):
            return validate_json(data)  # It says what is wrong.
        if not (unquotable := [(parent, key) for parent, key, quotable in numbers if not quotable]):
            return validate_json(quoted)
        if has_text_union:  # From a Python string, `date | str` would give the str where JSON gives the date.
            for parent, key in unquotable:
                parent[key] = _equal_float(parent[key].decode())
            return validate_json(to_json(box[0]))
        if is_strict:  # Strict mode refuses Python values that it takes from JSON, so it checks the JSON.
            validate_json(data)
        for parent, key, _ in numbers:
            parent[key] = _Number(parent[key].decode())
        token = _document.set(box[0])
        try:
            return of_document.validate_json(b"0", strict=False if is_strict else None)
        finally:
            _document.reset(token)

    return validate


class _Number(float):
    """A float whose `str` is the text that was sent. pydantic makes a Decimal from that."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _equal_float(text: str) -> float:
    if Decimal(text, Context(traps=[])) != Decimal(str(number := float(text))):
        raise ValueError("a Decimal with a validator or in a union would lose digits; send it as a string")
    return number


def _find_decimals(members: dict[Any, Position], others: Position, parent: Any, found: list[_Found]) -> bool:
    """Adds the numbers that may become Decimals to `found`, and turns the rest into floats.

    Returns whether `parent` has a string for a union such as `date | str`.
    """
    has_text_union = False
    for key, value in parent.items() if type(parent) is dict else enumerate(parent):
        kind, position = type(value), members.get(key, others)
        if kind is str:
            has_text_union |= position.is_text_union
        elif kind is bytes and position.may_be_decimal:
            found.append((parent, key, position.quotable))
        elif kind is bytes:
            parent[key] = float(value)
        elif kind is dict or kind is list:
            if kind is dict and position.is_union:
                position = position.matching_tags(value)
            has_text_union |= _find_decimals(position.members, position.other_members, value, found)
    return has_text_union
