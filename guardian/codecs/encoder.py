"""What `encoder()` returns: a function of a value, which also gives the headers that go with its bytes."""

import asyncio
import contextlib
from typing import Any, NamedTuple

from guardian.codecs.framed import Part, Write
from guardian.codecs.framing import HEADERS
from guardian.codecs.lookups import Lookups, wait_for
from guardian.retry import NotReady, RetryAfter

_LOOKUP_WAIT = 0.1


class Target(NamedTuple):
    subject: str
    register: bool
    in_header: bool


class Writer(NamedTuple):
    write: Write
    header: bytes | None


class Encoder:
    def __init__(self, target: Target, lookups: Lookups[Target, Writer], writer: Writer | None) -> None:
        """With no `writer`, it starts a lookup."""
        self._target, self._lookups, self._writer = target, lookups, writer
        if writer is None:
            with contextlib.suppress(NotReady, RetryAfter):
                lookups.get(target)

    def __call__(self, value: Any) -> bytes:
        return (self._writer or self._look_up()).write(value)

    def headers(self, part: Part = "value") -> list[tuple[str, bytes]]:
        """The headers to send with the bytes. There are none unless the schema's id goes in a header."""
        header = (self._writer or self._look_up()).header
        return [(HEADERS[part], header)] if header else []

    def _look_up(self) -> Writer:
        """Raises RetryAfter during an outage and, on an event loop, while the lookup runs."""
        try:
            self._writer = self._lookups.get(self._target)
        except NotReady:
            if _on_event_loop():
                reason = f"the schema for {self._target.subject!r} is being looked up"
                raise RetryAfter(_LOOKUP_WAIT, self._lookups.last_failure(self._target) or reason) from None
            self._writer = wait_for(lambda: self._lookups.get(self._target))
        return self._writer


def _on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
