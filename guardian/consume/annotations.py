"""Reads `Record[Value, Key]` from the annotation of a handler's argument."""

import functools
import inspect
import re
import types
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from guardian.codecs.hints import Undefined, alternatives, shown
from guardian.consume.record import Record
from guardian.errors import ConfigError

# Such an annotation says nothing about types, so its names need not exist at run time.
_BARE = re.compile(r"((?![\w.]*Record\[)[\w.]+\[)?([\w.]+\.)?(Record|Any)\]?")


class Annotation:
    """Make it where the handler is declared: it keeps the variables that a string annotation may name."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        parameter = next(iter(inspect.signature(function).parameters.values()))
        self._annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        self._wrapped = hasattr(function, "__wrapped__")  # Its decorator may pass on something else.
        source = _source(function)
        self._globals = getattr(source, "__globals__", {})
        self._locals = _enclosing_variables(source)

    def types(self, *, batch: bool) -> tuple[Any, Any]:
        """The value's and the key's. `Any` is what the annotation leaves open."""
        return self._union_types(self._evaluated(), batch)

    def _evaluated(self) -> Any:
        holder = types.SimpleNamespace(__annotations__={"record": self._annotation})
        try:
            return get_type_hints(holder, self._globals, dict(self._locals), include_extras=True)["record"]
        except NameError as error:
            if _BARE.fullmatch(re.sub("['\"]", "", str(self._annotation))):
                return Any
            raise Undefined(
                f"its annotation cannot be read: {error}; import it outside `if TYPE_CHECKING`"
            ) from None
        except (TypeError, SyntaxError, AttributeError) as error:
            raise ConfigError(f"its annotation cannot be read: {error}") from None

    def _union_types(self, hint: Any, batch: bool) -> tuple[Any, Any]:
        found = [self._types(each, batch) for each in alternatives(hint) if each is not types.NoneType]
        if any(each != found[0] for each in found):
            raise ConfigError("put the union inside the record, as in Record[Paid | Refunded]")
        return found[0] if found else (Any, Any)

    def _types(self, hint: Any, batch: bool) -> tuple[Any, Any]:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Record:
            if batch and arguments:
                raise ConfigError("with batch=, it gets a list; annotate it as list[Record[...]]")
            value, key = [Any if _is_open(each) else each for each in arguments or (Any, Any)]
            return value, key
        if isinstance(origin, type) and Record in origin.__mro__:
            raise ConfigError(
                f"it gets a Record, not the subclass {shown(origin)}; annotate it as Record[...]"
            )
        if _describes(origin, list if batch else Record):
            return self._union_types(arguments[0], False) if batch and arguments else (Any, Any)
        if self._wrapped:
            return Any, Any
        if any((get_origin(each) or each) is Record for each in arguments):
            raise ConfigError(
                "a batch is a list" if batch else "it takes a list of records, so it needs batch="
            )
        right = "list[Record[{}]]" if batch else "Record[{}]"
        raise ConfigError(f"it gets records, not values; annotate it as {right.format(shown(hint))}")


def _is_open(hint: Any) -> bool:
    return any(each in (Any, object) or isinstance(each, TypeVar) for each in alternatives(hint))


def _describes(kind: Any, given: type) -> bool:
    """Whether an instance of `given` may be passed for it."""
    if kind is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return True
    return not hasattr(kind, "__total__") and issubclass(given, kind)  # A TypedDict refuses issubclass.


def _source(function: Any) -> Any:
    """The function whose `def` has the annotation."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _source(function.func)
    if inspect.isroutine(function):
        return function
    return inspect.unwrap(function.__init__ if inspect.isclass(function) else type(function).__call__)


def _enclosing_variables(function: Any) -> Mapping[str, Any]:
    """Those of the functions and classes around its `def` that are still running, innermost first."""
    scopes: list[MutableMapping[str, Any]] = []
    frame, name = inspect.currentframe(), getattr(function, "__qualname__", "")
    while frame := frame and frame.f_back:
        same_module = frame.f_globals is getattr(function, "__globals__", None)
        if same_module and name.startswith(f"{frame.f_code.co_qualname}."):
            scopes.append(frame.f_locals)
    return ChainMap(*scopes)
