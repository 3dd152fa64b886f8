"""What `encoder()` returns: a function of a value, which also gives the headers that go with its bytes."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from guardian.codecs.framed import Part, Write
from guardian.codecs.framing import HEADERS
from guardian.codecs.lookups import Lookups, wait_for
from guardian.codecs.registry import RegistryError, Unavailable
from guardian.errors import GuardianError
from guardian.retry import NotReady, RetryAfter

_LOOKUP_WAIT = 0.1


class Target(NamedTuple):
    subject: str
    register: bool
    in_header: bool


class Writer(NamedTuple):
    write: Write
    header: bytes | None


class NoSchemaId(RetryAfter, GuardianError):
    """Nothing can be encoded until the registry gives an id. It is an error in a script, and a wait in a handler."""

    def __str__(self) -> str:
        return str(self.args[1])


class Encoder:
    def __init__(
        self, target: Target, lookups: Lookups[Target, Writer], fetch: Callable[[Target], Writer]
    ) -> None:
        """`fetch` blocks, and is not cached. On an event loop, `lookups` does the same on a thread."""
        self._target, self._lookups = target, lookups
        self._writer: Writer | None = None
        if _on_event_loop():
            with contextlib.suppress(NoSchemaId):
                self._look_up()
            return
        try:
            self._writer = fetch(target)
        except Unavailable:
            pass  # It asks again when it is used, and raises then.
        except RegistryError as refusal:
            raise NoSchemaId(None, str(refusal)) from None

    def __call__(self, value: Any) -> bytes:
        return (self._writer or self._look_up()).write(value)

    def headers(self, part: Part = "value") -> list[tuple[str, bytes]]:
        """The headers to send with the bytes. There are none unless the schema's id goes in a header."""
        header = (self._writer or self._look_up()).header
        return [(HEADERS[part], header)] if header else []

    def _look_up(self) -> Writer:
        """Raises NoSchemaId if the lookup fails and, on an event loop, while it runs."""
        get = functools.partial(self._lookups.get, self._target)
        try:
            self._writer = get() if _on_event_loop() else wait_for(get)
        except NotReady:
            reason = self._lookups.last_failure(self._target) or (
                f"the schema for {self._target.subject!r} is being looked up; "
                "outside a handler, wait for that with `await codec.encoder_async(...)`"
            )
            raise NoSchemaId(_LOOKUP_WAIT, reason) from None
        except RetryAfter as failure:
            raise NoSchemaId(*failure.args) from None
        return self._writer


def _on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
