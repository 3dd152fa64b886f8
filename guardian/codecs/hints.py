"""Takes type hints apart. It imports no validation library, and knows their classes only by their attributes."""

import types
import typing
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import typing_extensions

from guardian.errors import ConfigError

_UNIONS = Union, types.UnionType


class Undefined(ConfigError):
    """A hint uses a name that is not defined yet. It may be by the time the app starts."""


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or else the one type, without `Annotated`, aliases and `NewType`."""
    origin = get_origin(hint)
    if origin in _UNIONS:
        return [each for member in get_args(hint) for each in alternatives(member)]
    if origin is Annotated:
        return alternatives(get_args(hint)[0])
    if _is_alias(hint):
        return alternatives(hint.__value__)
    if _is_alias(origin):
        given = dict(zip(origin.__type_params__, get_args(hint), strict=False))
        members = [given.get(each, each) for each in alternatives(origin.__value__)]
        return [each for member in members for each in alternatives(_filled(member, given))]
    if isinstance(hint, typing.NewType):
        return alternatives(hint.__supertype__)
    return [types.NoneType if hint is None else hint]


def _filled(hint: Any, given: dict[Any, Any]) -> Any:
    parameters = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(given.get(each, each) for each in parameters)] if parameters else hint


def _is_alias(hint: object) -> bool:
    """Made by the `type` statement, or by its backport."""
    return type(hint).__name__ == "TypeAliasType"


def is_protobuf(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "DESCRIPTOR") and hasattr(hint, "SerializeToString")


def is_subtype(hint: Any, of: Any) -> bool:
    """As far as that can be told without a type checker."""
    kind = get_origin(hint) or hint
    return bool(hint == of) or (isinstance(kind, type) and of in kind.__mro__)


def shown(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else repr(hint).replace("typing.", "")


def with_backported_typed_dicts(hint: Any, copies: dict[type, Any]) -> Any:
    """The same hint with each `typing.TypedDict` replaced by a copy. pydantic refuses those of Python 3.11."""
    if typing.is_typeddict(hint):
        if hint not in copies:
            declare: Any = typing_extensions.TypedDict
            copies[hint] = copy = declare(hint.__name__, {})  # Before its fields, which may refer to it.
            fields = get_type_hints(hint, include_extras=True)
            copy.__annotations__ = {n: with_backported_typed_dicts(t, copies) for n, t in fields.items()}
            copy.__required_keys__, copy.__optional_keys__ = hint.__required_keys__, hint.__optional_keys__
            if hasattr(hint, "__pydantic_config__"):
                copy.__pydantic_config__ = hint.__pydantic_config__
        return copies[hint]
    origin, old = get_origin(hint), get_args(hint)
    new = tuple(with_backported_typed_dicts(argument, copies) for argument in old)
    if new == old:
        return hint
    generic: Any = Union if origin in _UNIONS else origin
    return generic[new if len(new) > 1 else new[0]]
