"""Works out from a type's core schema where in a JSON document a number may become a Decimal."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from guardian.codecs.core_schemas import alias_paths, nodes

# For each kind of schema that only wraps others, the key that holds them.
_WRAPPERS = {
    **dict.fromkeys(["definitions", "default", "nullable", "function-after", "custom-error"], "schema"),
    **dict.fromkeys(["model", "dataclass", "function-before", "function-wrap"], "schema"),
    **dict.fromkeys(["union", "tagged-union"], "choices"),
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
    "chain": "steps",
    "call": "arguments_schema",
}
_COLLECTIONS = "list", "set", "frozenset", "generator", "tuple", "deque", "dict", "ordered-dict"
_NAMED_TUPLES = "arguments", "named-tuple"
_RECORDS = "model-fields", "typed-dict", "dataclass-args", *_NAMED_TUPLES
# These kinds read 1.0 and "1.0" alike, or refuse both.
_QUOTABLE = {"decimal", "int", "none", *_COLLECTIONS, *_RECORDS}
# In a union with str, these kinds may win a JSON string that they would lose as a Python string.
_FROM_TEXT = {"date", "time", "datetime", "timedelta", "uuid", "bytes", "decimal"}
_ANY = {"type": "any"}
_UNKNOWN = {"type": "unknown"}  # A validator decides what this is, so any number in it may become a Decimal.


def root_of(schema: Any) -> "Position | None":
    """The position of a whole document. None if `schema` has no Decimal."""
    index = _Index(schema)
    return index.position(index.choices(schema)) if index.has_decimal(schema) else None


class Position:
    """A position in a document, with the types that may read it. A union has several."""

    def __init__(self, index: "_Index", choices: frozenset["_Choice"]) -> None:
        self._position, self._choices = index.position, choices
        self.is_union = len(choices) > 1
        self.may_be_decimal = any(each.kind in ("decimal", "unknown") for each in choices)
        self.quotable = all(each.kind in _QUOTABLE and not each.behind_validator for each in choices)
        kinds = {each.kind for each in choices if not each.behind_validator}
        self.is_text_union = "str" in kinds and bool(kinds & _FROM_TEXT)  # Such as `date | str`.

    @functools.cached_property
    def members(self) -> dict[str | int, "Position"]:
        """By an object's key or an array's index."""
        keys = {key for choice in self._choices for key in choice.members}
        return {
            key: self._position(each for c in self._choices for each in c.members.get(key, c.other_members))
            for key in keys
        }

    @functools.cached_property
    def other_members(self) -> "Position":
        return self._position(each for choice in self._choices for each in choice.other_members)

    def matching_tags(self, value: dict[str, Any]) -> "Position":
        """This position without the choices whose Literal fields do not match `value`."""
        return self._position(
            choice
            for choice in self._choices
            if all(key not in value or value[key] in allowed for key, allowed in choice.tags.items())
        )


class _Choice:
    """One type that may read a position. It is `behind_validator` if the user's code sees the value first."""

    def __init__(self, index: "_Index", schema: Any, behind_validator: bool, allows_extra: bool) -> None:
        self._index, self.schema, self.kind = index, schema, schema["type"]
        self.behind_validator, self._allows_extra = behind_validator, allows_extra
        self._choices = functools.partial(index.choices, behind_validator=behind_validator)

    @functools.cached_property
    def members(self) -> dict[Any, set["_Choice"]]:
        schema = self.schema
        if self.kind == "tuple" and "variadic_item_index" not in schema:
            return dict(enumerate(map(self._choices, schema["items_schema"])))
        fields = schema.get("fields", schema.get("arguments_schema")) if self.kind in _RECORDS else {}
        if isinstance(fields, list):
            fields = {field["name"]: field for field in fields}
        members: dict[Any, set[_Choice]] = {}
        for number, (name, field) in enumerate(fields.items()):
            keys = [name, number] if self.kind in _NAMED_TUPLES else [name]
            for key, *deeper in alias_paths(field) + [[key] for key in keys]:
                if not deeper:
                    members.setdefault(key, set()).update(self._choices(field["schema"]))
                elif self._index.has_decimal(field):
                    members.setdefault(key, set()).add(self._index.unknown)
        return members

    @functools.cached_property
    def other_members(self) -> set["_Choice"]:
        if self.kind in _RECORDS and self._allows_extra:
            return self._choices(self.schema.get("extras_schema", _ANY))
        if self.kind in ("any", *_COLLECTIONS):
            return self._choices(self.schema.get("items_schema") or self.schema.get("values_schema", _ANY))
        # A validator may move any member to a Decimal field.
        return {self._index.unknown} if self.behind_validator else set()

    @functools.cached_property
    def tags(self) -> dict[Any, list[Any]]:
        """The values that each Literal field allows."""
        return {
            key: [getattr(value, "value", value) for each in choices for value in each.schema["expected"]]
            for key, choices in self.members.items()
            if all(each.kind == "literal" and not each.behind_validator for each in choices)
        }


class _Index:
    """Makes each choice and position of one type once, so that a recursive type has a bounded number of them."""

    def __init__(self, schema: Any) -> None:
        self._refs = {node["ref"]: node for node in nodes(schema) if "ref" in node}
        self._made: dict[tuple[int, bool, bool], _Choice] = {}
        self._position = functools.lru_cache(maxsize=1024)(functools.partial(Position, self))
        self.unknown = _Choice(self, _UNKNOWN, behind_validator=True, allows_extra=False)

    def position(self, choices: Iterable[_Choice]) -> Position:
        return self._position(frozenset(choices))

    def choices(self, schema: Any, behind_validator: bool = False) -> set[_Choice]:
        return set(self._unwrap(schema, behind_validator, allows_extra=False))

    def has_decimal(self, schema: Any) -> bool:
        pending, unvisited = [schema], dict(self._refs)
        while pending:
            for node in nodes(pending.pop()):
                if node["type"] == "decimal":
                    return True
                pending.append(unvisited.pop(node.get("schema_ref"), None))
        return False

    def _unwrap(self, schema: Any, behind_validator: bool, allows_extra: bool) -> Iterator[_Choice]:
        if isinstance(schema, list):
            for each in schema:
                unlabelled = each[0] if isinstance(each, tuple) else each
                yield from self._unwrap(unlabelled, behind_validator, allows_extra)
            return
        kind = schema["type"]
        if "config" in schema:
            allows_extra = schema["config"].get("extra_fields_behavior") == "allow"
        if kind in ("function-before", "function-wrap") or schema.get("custom_init"):
            behind_validator = behind_validator or self.has_decimal(schema)
        if kind == "definition-ref":
            yield from self._unwrap(self._refs[schema["schema_ref"]], behind_validator, allows_extra)
        elif kind in _WRAPPERS:
            inner = list(schema["choices"].values()) if kind == "tagged-union" else schema[_WRAPPERS[kind]]
            yield from self._unwrap(inner, behind_validator, allows_extra)
        elif kind not in _QUOTABLE and self.has_decimal(schema):
            yield self.unknown  # A plain validator, or a kind that a newer pydantic has added.
        else:
            choice = _Choice(self, schema, behind_validator, allows_extra)
            yield self._made.setdefault((id(schema), behind_validator, allows_extra), choice)
