"""Works out from a type's core schema which parts of a JSON document may become Decimals."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from guardian.codecs.core_schemas import alias_paths, nodes

# For each kind of schema that only wraps others, the key that has them.
_WRAPPERS = {
    **dict.fromkeys(["definitions", "default", "nullable", "function-after", "custom-error"], "schema"),
    **dict.fromkeys(["model", "dataclass", "function-before", "function-wrap"], "schema"),
    **dict.fromkeys(["union", "tagged-union"], "choices"),
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
    "chain": "steps",
    "call": "arguments_schema",
}
_SEQUENCES = "list", "set", "frozenset", "generator", "tuple", "deque"
_MAPPINGS = "dict", "ordered-dict"
_RECORDS = "model-fields", "typed-dict", "dataclass-args", "arguments", "named-tuple"
# The kinds that make the same of a number with and without quotes, or take neither.
_QUOTABLE = {"decimal", "int", "none", *_MAPPINGS, *_SEQUENCES, *_RECORDS}
_ANY = {"type": "any"}
_UNKNOWN = {"type": "unknown"}  # Any number in it may become a Decimal.


def root_of(schema: Any) -> "Place | None":
    """The place of a whole document. None if `schema` has no Decimal."""
    shapes = _Shapes(schema)
    return shapes.place(shapes.of(schema)) if shapes.has_decimal(schema) else None


class Place:
    """A part of a document, with every way in which it may be read. There are several in a union."""

    def __init__(self, shapes: "_Shapes", ways: frozenset["_Shape"]) -> None:
        self._place, self._ways = shapes.place, ways
        self.wants_text = any(each.wants_text for each in ways)
        self.quotable = all(each.quotable for each in ways)
        self.is_union = len(ways) > 1

    @functools.cached_property
    def members(self) -> dict[str | int, "Place"]:
        keys = {key for way in self._ways for key in way.members}
        return {
            k: self._place(each for way in self._ways for each in way.members.get(k, way.rest)) for k in keys
        }

    @functools.cached_property
    def rest(self) -> "Place":
        return self._place(each for way in self._ways for each in way.rest)

    def narrowed(self, value: dict[Any, Any]) -> "Place":
        """Without the choices that the object's tags rule out."""
        return self._place(way for way in self._ways if all(value.get(k, ok[0]) in ok for k, ok in way.tags))


class _Shape:
    """One way in which a JSON value may be read. It is `guarded` if a validator sees the value before pydantic."""

    def __init__(self, shapes: "_Shapes", schema: Any, guarded: bool, extras: bool) -> None:
        self._shapes, self._schema, self._extras = shapes, schema, extras
        self.kind: str = schema["type"]
        self.guarded = guarded
        self.wants_text = self.kind == "decimal" or schema is _UNKNOWN
        self.quotable = self.kind in _QUOTABLE and not guarded
        fields = schema.get("fields", schema.get("arguments_schema")) if self.kind in _RECORDS else {}
        self._fields = fields if isinstance(fields, dict) else {each["name"]: each for each in fields}

    @functools.cached_property
    def rest(self) -> set["_Shape"]:
        """The shapes of a member that is not in `members`."""
        schema, of = self._schema, functools.partial(self._shapes.of, guarded=self.guarded)
        if self.kind in _RECORDS and self._extras:
            return of(schema.get("extras_schema", _ANY))
        if self.kind in ("any", *_MAPPINGS, *_SEQUENCES):
            return of(schema.get("items_schema") or schema.get("values_schema", _ANY))
        # A validator may move any other member to a Decimal field.
        return of(_UNKNOWN) if self.guarded else set()

    @functools.cached_property
    def members(self) -> dict[str | int, set["_Shape"]]:
        members: dict[str | int, set[_Shape]] = {}
        if self.kind == "tuple" and "variadic_item_index" not in self._schema:
            members |= enumerate(self._shapes.of(each, self.guarded) for each in self._schema["items_schema"])
        for index, (name, field) in enumerate(self._fields.items()):
            paths = alias_paths(field)
            for key, *deeper in [
                *paths,
                [name],
                *([[index]] if self.kind in ("arguments", "named-tuple") else []),
            ]:
                if not deeper:
                    shapes = self._shapes.of(field["schema"], self.guarded)
                elif self._shapes.has_decimal(field):
                    shapes = self._shapes.of(_UNKNOWN, True)
                else:
                    continue
                members[key] = members.get(key, set()) | shapes
        return members

    @functools.cached_property
    def tags(self) -> list[tuple[str | int, list[Any]]]:
        """The members that are literals, with their values. They tell the choices of a union apart."""
        return [
            (key, [getattr(value, "value", value) for each in shapes for value in each._schema["expected"]])
            for key, shapes in self.members.items()
            if shapes and all(each.kind == "literal" and not each.guarded for each in shapes)
        ]


class _Shapes:
    """The shapes of one type. There are a few at most for each part of its schema, however deep a record is."""

    def __init__(self, schema: Any) -> None:
        self._refs = {node["ref"]: node for node in nodes(schema) if "ref" in node}
        self._made: dict[tuple[int, bool, bool], _Shape] = {}
        self._place = functools.lru_cache(maxsize=1024)(functools.partial(Place, self))

    def place(self, ways: Iterable[_Shape]) -> Place:
        return self._place(frozenset(ways))

    def of(self, schema: Any, guarded: bool = False) -> set[_Shape]:
        return set(self._unwrap(schema, guarded, False))

    def has_decimal(self, schema: Any) -> bool:
        pending, refs = [schema], dict(self._refs)
        while pending:
            for node in nodes(pending.pop()):
                if node["type"] == "decimal":
                    return True
                pending.append(refs.pop(node.get("schema_ref"), None))
        return False

    def _unwrap(self, schema: Any, guarded: bool, extras: bool) -> Iterator[_Shape]:
        if isinstance(schema, list | tuple):
            for each in (
                schema[:1] if isinstance(schema, tuple) else schema
            ):  # A tuple is a choice and a label.
                yield from self._unwrap(each, guarded, extras)
            return
        kind = schema["type"]
        if "config" in schema:
            extras = schema["config"].get("extra_fields_behavior") == "allow"
        if kind in ("function-before", "function-wrap") or schema.get("custom_init"):
            guarded = guarded or self.has_decimal(schema)
        if kind == "definition-ref":
            yield from self._unwrap(self._refs[schema["schema_ref"]], guarded, extras)
        elif kind in _WRAPPERS:
            inner = schema[_WRAPPERS[kind]]
            yield from self._unwrap([*inner.values()] if kind == "tagged-union" else inner, guarded, extras)
        elif kind not in _QUOTABLE and self.has_decimal(schema):
            yield from self.of(
                _UNKNOWN, True
            )  # A plain validator, or a kind that a newer pydantic has added.
        else:
            yield self._made.setdefault((id(schema), guarded, extras), _Shape(self, schema, guarded, extras))
