"""Keeps the digits and the scale of a Decimal that is sent as a JSON number. pydantic reads it through a float.

pydantic has no option for this. So a record with a number that a float would change is parsed here first, and the
numbers that go to Decimal fields are put in quotes. Where a quoted number could be taken for something else, by a
union or by a validator, pydantic gets Python values instead, with floats that remember their text.
"""

import json
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic_core import SchemaValidator, core_schema, from_json, to_json

from guardian.codecs import core_schemas
from guardian.codecs.decimal_places import Place, root_of

_Found = tuple[Any, Any, str, bool]  # A number's container, its key and text, and whether it may be quoted.

# A float keeps a number of up to 14 digits, unless that ends in a zero or has an exponent. Each of the two
# patterns starts with a literal, which makes the search several times faster.
_has_long_or_padded = re.compile(rb"\.(?:\d*0|\d{8,}|(?<=\d{8}\.)\d+)(?![^\s,\]}])").search
_has_exponent = re.compile(rb"0e[-+]?0+(?![^\s,\]}])").search
_ZEROS = bytes.maketrans(b"123456789E", b"000000000e")
_with_numbers_as_text = json.JSONDecoder(parse_float=str, parse_constant=str).raw_decode
_FLOAT_OR_CONTAINER = frozenset([float, dict, list])
_parsed: ContextVar[Any] = ContextVar("parsed")


def exact(schema: Any, validate_json: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    """`validate_json` for UTF-8, with exact Decimals. It is that same function if `schema` has none."""
    if not (place := root_of(schema)):
        return validate_json
    # This takes Python values and stays in JSON mode, which a type may read in a way of its own.
    of_parsed = SchemaValidator(
        core_schema.no_info_before_validator_function(lambda _: _parsed.get(), schema)
    )
    is_strict = True in core_schemas.settings(schema, "strict")

    def validate(data: bytes) -> Any:
        if not (_has_long_or_padded(data) or _has_exponent(data.translate(_ZEROS))):
            return validate_json(data)
        try:
            root, texts = [from_json(data)], [_with_numbers_as_text(data.decode().lstrip())[0]]
        except ValueError:
            return validate_json(data)  # It says what is wrong.
        found: list[_Found] = []
        _find({}, place, root, texts, found)
        quote = all(quotable for _, _, _, quotable in found)
        for parent, key, text, _ in found:
            parent[key] = text if quote else _Number(text)
        if quote:
            return validate_json(to_json(root[0]) if found else data)
        token = _parsed.set(root[0])
        try:
            if is_strict:  # Strict mode takes less from Python than from JSON, so the JSON is what it judges.
                validate_json(data)
            return of_parsed.validate_json(b"0", strict=False if is_strict else None)
        finally:
            _parsed.reset(token)

    return validate


class _Number(float):
    """pydantic makes a Decimal from the `str` of a float."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _find(members: dict[Any, Place], rest: Place, parent: Any, texts: Any, found: list[_Found]) -> None:
    """Adds the numbers in `parent` that may become Decimals to `found`."""
    for key, value in parent.items() if type(parent) is dict else enumerate(parent):
        if (kind := type(value)) in _FLOAT_OR_CONTAINER:
            place = members.get(key, rest)
            if kind is not float:
                place = place.narrowed(value) if place.is_union and kind is dict else place
                _find(place.members, place.rest, value, texts[key], found)
            elif place.wants_text:
                found.append((parent, key, texts[key], place.quotable))
