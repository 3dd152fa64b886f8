"""The consumer's log. What can happen to every record is said once in a while, with a count."""

import logging
import math
import time

from guardian.text import printable

log = logging.getLogger("guardian.consume")

_QUIET_FOR = 10.0
_MAX_ERROR = 1000


class Sparing:
    """One kind of line, written at most every ten seconds."""

    def __init__(self, level: int = logging.WARNING) -> None:
        self._level = level
        self._written = -math.inf
        self._held = 0

    def __call__(self, text: str, error: BaseException | None = None) -> None:
        now = time.monotonic()
        if now - self._written < _QUIET_FOR:
            self._held += 1
            return
        more = f" (and {self._held:,} more since the last such line)" if self._held else ""
        log.log(self._level, "%s%s", printable(text), more, exc_info=error)
        self._written, self._held = now, 0


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # a broken __str__ must not take the worker with it
        text = ""
    return f"{type(error).__name__}: {text}".removesuffix(": ")[:_MAX_ERROR]
