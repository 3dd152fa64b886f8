"""Looks into the schemas that pydantic makes of types."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

_NOT_SCHEMAS = "metadata", "default", "expected", "members"


def nodes(schema: Any, skip: str | None = None) -> Iterator[dict[str, Any]]:
    """`schema` and each schema and field within it. It does not enter the kind `skip`, or follow references."""
    if isinstance(schema, dict):
        is_node = isinstance(schema.get("type"), str)  # Any other dict holds fields or a union's choices.
        if is_node:
            if schema["type"] == skip:
                return
            yield schema
        schema = [each for key, each in schema.items() if not (is_node and key in _NOT_SCHEMAS)]
    if isinstance(schema, list | tuple):
        for each in schema:
            yield from nodes(each, skip)


def of(adapter: TypeAdapter[Any]) -> Any:
    """Raises PydanticUserError if the schema cannot be built."""
    return dict(adapter.core_schema)  # Copying builds one that was deferred.


def settings(schema: Any, name: str) -> set[Any]:
    """The values that the fields and configs in `schema` give to the setting `name`."""
    return {each[name] for node in nodes(schema) for each in (node, node.get("config", {})) if name in each}


def is_strict(schema: Any) -> bool:
    """Whether any part of it is."""
    return True in settings(schema, "strict")


def alias_paths(field: dict[str, Any]) -> list[list[str | int]]:
    """Where a field's aliases say to look for it."""
    alias = field.get("validation_alias", field.get("alias"))
    if not alias:
        return []
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def with_typed_dicts_by_name(schema: Any) -> Any:
    """A copy in which a TypedDict's fields are read by name as well as by alias.

    Outside a model or dataclass, a TypedDict's value is only a dict, so it is written without its aliases.
    """
    if type(schema) in (list, tuple):
        return type(schema)(map(with_typed_dicts_by_name, schema))
    if not isinstance(schema, dict) or schema.get("type") in ("model", "dataclass"):
        return schema
    kept = _NOT_SCHEMAS if isinstance(schema.get("type"), str) else ()
    copy = {key: each if key in kept else with_typed_dicts_by_name(each) for key, each in schema.items()}
    if copy.get("type") == "typed-dict":
        taken = [path for field in copy["fields"].values() for path in alias_paths(field)]
        for name, field in copy["fields"].items():
            if (paths := alias_paths(field)) and [name] not in taken:
                field["validation_alias"] = [*paths, [name]]
    return copy
