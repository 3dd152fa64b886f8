"""A handler as it was declared: its function, topics and limits, all checked."""

import contextlib
import inspect
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from types import NoneType
from typing import Any, Literal, TypedDict, get_args

from guardian.codecs.hints import alternatives
from guardian.codecs.plain import Decode, Decoder, decoder
from guardian.consume.annotations import Annotation
from guardian.consume.middleware import Middleware, is_async, name_of, takes
from guardian.consume.record import Record
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.patterns import is_pattern, matches
from guardian.pools.adapters import usage_reader
from guardian.wire import dead_letter
from guardian.wire.signals import Priority, is_signal_topic

Order = Literal["key", "partition", "none"]
Expiry = Literal["skip", "dead_letter"]
Topic = str | re.Pattern[str]
ErrorRule = type[BaseException] | Callable[[Any], object]
DeadLetterHook = Callable[[Record, BaseException], object]

_DECODERS = "decode", "decode_key"


class CommonOptions(TypedDict, total=False):
    """What `@app.handler` takes besides `batch`. `Handler` has the defaults."""

    name: str
    order: Order
    concurrency: int | Literal["auto"]
    rate: float | None
    group_rate: float | None
    priority: Priority
    pools: Sequence[object]
    max_in_flight: int
    max_in_flight_bytes: int
    decode: Decode
    decode_key: Decode
    linger: Duration
    attempts: int
    backoff: Duration
    max_backoff: Duration
    give_up_after: Duration
    wait_on: ErrorRule | Sequence[ErrorRule]
    dead_letter_on: ErrorRule | Sequence[ErrorRule]
    timeout: Duration | None
    expire_after: Duration | None
    expired: Expiry


class HandlerOptions(CommonOptions, total=False):
    batch: int | None


@dataclass(frozen=True)
class Handler:
    function: Callable[[Any], Any]
    topics: tuple[Topic, ...]
    name: str
    order: Order = "key"
    concurrency: int | Literal["auto"] = 16
    rate: float | None = None
    group_rate: float | None = None
    priority: Priority = "normal"
    pools: Sequence[object] = field(default=(), repr=False)
    max_in_flight: int = 10_000
    max_in_flight_bytes: int = 64 * 2**20
    decode: Decoder | None = None
    decode_key: Decoder | None = None
    needs_value: bool = False  # Its annotation does not allow None.
    needs_key: bool = False
    batch: int | None = None
    linger: float = 0.05
    attempts: int = 5
    backoff: float = 0.1
    max_backoff: float = 10.0
    give_up_after: float = 180.0
    wait_on: tuple[ErrorRule, ...] = ()
    dead_letter_on: tuple[ErrorRule, ...] = ()
    timeout: float | None = 300.0
    expire_after: float | None = None
    expired: Expiry = "skip"
    # Set by the app, by `guardian run` or by `guardian.testing`:
    middleware: tuple[Middleware, ...] = ()
    on_dead_letter: tuple[DeadLetterHook, ...] = ()
    dead_letter_names: tuple[str, ...] = ()
    max_retry_after: float = math.inf

    @property
    def is_async(self) -> bool:
        return is_async(self.function)

    @property
    def names(self) -> list[str]:
        """Those of its topics that are not patterns."""
        return [topic for topic in self.topics if isinstance(topic, str) and not is_pattern(topic)]

    def backoff_after(self, tries: int) -> float:
        return min(self.max_backoff, self.backoff * 2.0 ** min(tries - 1, 40)) * random.uniform(0.5, 1)

    def matches(self, topic: str) -> bool:
        """Patterns never match Kafka's and Guardian's own topics, which only a name can select."""
        if topic.startswith("_") or topic.endswith(dead_letter.SUFFIX) or is_signal_topic(topic):
            return topic in self.names
        return any(matches(topic, t) if isinstance(t, str) else t.fullmatch(topic) for t in self.topics)


def route(handlers: Sequence[Handler], topic: str) -> Handler | None:
    """The handler that names the topic, or else the first whose pattern matches it."""
    named = [handler for handler in handlers if topic in handler.names]
    return next((handler for handler in [*named, *handlers] if handler.matches(topic)), None)


def declare(function: Callable[[Any], Any], topics: Sequence[Topic], options: HandlerOptions) -> Handler:
    """A handler that still needs `with_decoders`."""
    name = options.get("name") or name_of(function)
    with _naming(name):
        _check_function(function)
        if not topics:
            raise ConfigError('name a topic, as in @app.handler("orders")')
        checked = {
            option: _check(option, value) for option, value in options.items() if option not in _DECODERS
        }
        return Handler(function, tuple(map(_topic, topics)), **{"name": name, **checked})


def with_decoders(handler: Handler, options: HandlerOptions, annotation: Annotation) -> Handler:
    """Raises `Undefined` if a type is not defined yet."""
    with _naming(handler.name):
        value, key = annotation.types(batch=bool(handler.batch))
        return replace(
            handler,
            decode=_decoder(value, options.get("decode"), "decode"),
            decode_key=_decoder(key, options.get("decode_key"), "decode_key"),
            needs_value=_refuses_none(value),
            needs_key=_refuses_none(key),
        )


def _decoder(hint: Any, decode: Decode, option: str) -> Decoder | None:
    if hint is Any:
        return decoder(decode, option)
    from guardian.codecs import typed

    return typed.decoder(hint, decode, option)


def _refuses_none(hint: Any) -> bool:
    return hint is not Any and NoneType not in alternatives(hint)


@contextlib.contextmanager
def _naming(handler: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise type(error)(f"handler {handler}: {error}") from None


def _check_function(function: Callable[[Any], Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError("a generator would never run; send records with app.produce, not with yield")
    if not takes(function, 1):
        raise ConfigError("it must take one argument, the record or the batch")


def _topic(topic: object) -> Topic:
    if isinstance(topic, re.Pattern):
        return topic
    if isinstance(topic, str) and re.fullmatch(r"[A-Za-z0-9._*?!\[\]-]{1,249}", topic):
        return topic
    raise ConfigError(f'{topic!r} is no topic name, pattern such as "orders.*", or re.compile(...)')


def _is_error_rule(rule: Any) -> bool:
    if isinstance(rule, type):
        return issubclass(rule, BaseException)
    return takes(rule, 1) and not is_async(rule)


_CHOICES = {"order": Order, "priority": Priority, "expired": Expiry}


def _check(option: str, value: Any) -> Any:
    match option, value:
        case ("rate" | "group_rate" | "batch" | "timeout" | "expire_after", None) | ("concurrency", "auto"):
            return value
        case "name", _:
            return str(value)
        case "order" | "priority" | "expired", _:
            choices = get_args(_CHOICES[option])
            valid, expected = value in choices, "one of " + ", ".join(choices)
        case "concurrency" | "max_in_flight" | "max_in_flight_bytes" | "batch" | "attempts", _:
            valid, expected = type(value) is int and value >= 1, "a whole number from 1"
        case "rate" | "group_rate", _:
            valid = isinstance(value, int | float) and 0 < value < math.inf
            expected = "calls a second, above 0"
        case "linger" | "backoff" | "max_backoff" | "give_up_after", _:
            return seconds(value, option)
        case "timeout" | "expire_after", _:
            value = seconds(value, option)
            valid, expected = value > 0, "a duration above 0, or None"
        case "wait_on" | "dead_letter_on", _:
            value = tuple(value) if isinstance(value, list | tuple | set) else (value,)
            valid = all(map(_is_error_rule, value))
            expected = "an exception class, a plain function of the error, or a list of those"
        case "pools", _:
            pools = tuple(value) if isinstance(value, list | tuple) else (value,)
            for pool in pools:
                usage_reader(pool)
            return pools
        case _:
            near = get_close_matches(option, HandlerOptions.__annotations__, n=1)
            raise ConfigError(f"there is no option {option}" + (f"; did you mean {near[0]}?" if near else ""))
    if not valid:
        raise ConfigError(f"{option} is {expected}, not {value!r}")
    return value
