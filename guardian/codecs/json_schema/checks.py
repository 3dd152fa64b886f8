"""Checks a JSON value against a schema, with jsonschema-rs."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from guardian.codecs.fields import FieldError
from guardian.codecs.registry import Entry

Check = Callable[[Any], None]

_NULL = {"type": "null"}
_NO_BRANCH = "the value does not fit the alternatives of its schema"


def make_check(entry: Entry) -> Check:
    """A function that raises FieldError for a value that does not fit. Raises ValueError for an invalid schema."""
    is_valid, explainer = _validator(entry).is_valid, None
    has_if = not re.search("json-schema.org/draft-0[46]/", "".join([entry.text, *entry.references.values()]))
    with contextlib.suppress(ValueError):  # A $ref may point into a branch that `_without_unions` has moved.
        explainer = _validator(entry, functools.partial(_without_unions, has_if=has_if))

    def check(value: Any) -> None:
        if is_valid(value):
            return
        try:
            if explainer:
                explainer.validate(value)
        except jsonschema_rs.ValidationError as error:
            reason = (
                _NO_BRANCH
                if error.schema_path[-3::2] in (["allOf", "else"], ["allOf", "not"])
                else error.message
            )
            raise FieldError(error.instance_path, reason) from None
        raise FieldError([], "the value does not fit the schema")

    return check


def _validator(
    entry: Entry, rewrite: Callable[[dict[str, Any]], Any] | None = None
) -> jsonschema_rs.Validator:
    schema = json.loads(entry.text, object_hook=rewrite)
    known = {_suffix(name): json.loads(text, object_hook=rewrite) for name, text in entry.references.items()}
    known |= {
        _suffix(each["$id"]): each for each in known.values() if isinstance(each, dict) and "$id" in each
    }

    def retrieve(uri: str) -> Any:
        """Replaces the library's own, which reads files and the network. `uri` is a name joined to a base."""
        if not (names := [name for name in known if _suffix(uri).endswith(name)]):
            raise LookupError("it is not among the schema's references, and is never fetched")
        return known[max(names, key=len)]

    names_draft = (
        isinstance(schema, dict) and "$schema" in schema
    )  # If not, Confluent's registry assumes draft 7.
    build = jsonschema_rs.validator_for if names_draft else jsonschema_rs.Draft7Validator
    try:
        return build(schema, retriever=retrieve, validate_formats=False, mask="the value")
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"it is not a valid JSON Schema: {getattr(error, 'message', error)}") from None


def _without_unions(schema: dict[str, Any], *, has_if: bool) -> dict[str, Any]:
    """The same rule, in keywords whose errors are cheap.

    To report a failed anyOf or oneOf, the library collects every error of every branch. For a recursive schema,
    that takes time and memory exponential in the record's depth.
    """
    for keyword in "anyOf", "oneOf":
        if isinstance(schema.get(keyword), list):
            branches = schema.pop(keyword)
            others = [each for each in branches if not isinstance(each, dict) or each.get("type") != "null"]
            rule: dict[str, Any]
            if not has_if:
                rule = {"not": {"not": {keyword: branches}}}
            elif len(branches) == 2 and len(others) == 1:  # An optional value, whose own error says more.
                rule = {"if": {"not": _NULL}, "then": others[0]}
            else:
                rule = {"if": {keyword: branches}, "else": False}
            schema["allOf"] = [*schema.get("allOf", ()), rule]
    return schema


def _suffix(name: str) -> str:
    """What a reference's URI ends with, whatever its base."""
    return "/" + re.sub(r"^(\.{0,2}/)+", "", unquote(name).removesuffix("#"))
