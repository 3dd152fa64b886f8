"""Turns what users pass as `decode=` into a function of bytes."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Literal

from guardian.errors import ConfigError

Decoder = Callable[[bytes], Any]
Decode = Literal["bytes", "text", "json"] | Callable[..., Any] | None

_NAMED: dict[object, Decoder | None] = {
    None: None,
    "bytes": None,
    bytes: None,
    "text": bytes.decode,
    str: bytes.decode,
    "json": json.loads,
}


def decoder(decode: Decode, name: str) -> Decoder | None:
    """None leaves the bytes as they are."""
    for known, function in _NAMED.items():
        if decode == known:
            return function
    if not callable(decode) or inspect.iscoroutinefunction(decode):
        raise ConfigError(
            f'{name} is "bytes", "text", "json", a pydantic model or a plain function, not {decode!r}'
        )
    model: Decoder = getattr(decode, "model_validate_json", decode)
    return model
