"""Logging for what can happen many times a second, such as a failing record or an unreachable broker."""

import logging
import re
import time
import traceback
from collections.abc import Mapping

from guardian.clock import Clock
from guardian.text import printable

_MAX_KINDS = 64
_MAX_ERROR_LENGTH = 1000
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_URL_QUERY = re.compile(r"(?<=[?&])([\w.%-]{1,100}=)[^&\s'\")]+")


class RateLimitedLog:
    """Writes each kind of line at most once in `interval` seconds, and says how many it left out.

    Control characters are escaped. At most 64 kinds are written in one interval.
    """

    def __init__(
        self,
        logger: logging.Logger,
        level: int = logging.WARNING,
        interval: float = 10.0,
        clock: Clock = time.monotonic,
    ) -> None:
        logger.addFilter(_prepare_traceback)
        self._logger = logger
        self._level = level
        self._interval = interval
        self._clock = clock
        self._kinds: dict[str, tuple[float, int]] = {}  # -> when it was written, and the lines left out since

    def __call__(
        self,
        text: str,
        error: BaseException | None = None,
        *,
        kind: str = "",
        level: int | None = None,
        extra: Mapping[str, object] | None = None,
    ) -> None:
        """Lines of one `kind` share a limit. `error` adds its traceback."""
        now = self._clock()
        written, left_out = self._kinds.get(kind, (now - self._interval, 0))
        if written > now - self._interval:
            self._kinds[kind] = written, left_out + 1
            return
        if kind not in self._kinds and len(self._kinds) >= _MAX_KINDS:
            self._kinds = {k: v for k, v in self._kinds.copy().items() if v[0] > now - self._interval}
            if len(self._kinds) >= _MAX_KINDS:
                return
        self._kinds[kind] = now, 0
        more = f" (and {left_out:,} more since the last such line)" if left_out else ""
        self._logger.log(level or self._level, printable(text) + more, exc_info=error, extra=extra)


def _prepare_traceback(record: logging.LogRecord) -> bool:
    """Formatters use this text if it is there, so the traceback is safe in a log that the app has set up too."""
    if record.exc_info:
        record.exc_text = indented_traceback(record.exc_info[1])
    return True


def traceback_text(error: BaseException | None) -> str:
    return without_url_secrets("".join(traceback.format_exception(error)).removesuffix("\n"))


def indented_traceback(error: BaseException | None) -> str:
    """Indented, so that record data quoted in an error cannot be mistaken for a log line."""
    return "\n".join("  " + printable(line) for line in traceback_text(error).split("\n"))


def describe(error: BaseException) -> str:
    """The error's class and text, cut to a length that fits a log line or a dead letter."""
    try:
        text = str(error)
    except Exception:  # The user's own __str__ may be broken.
        text = ""
    text = without_url_secrets(text[: 4 * _MAX_ERROR_LENGTH])
    return f"{type(error).__name__}: {text}".removesuffix(": ")[:_MAX_ERROR_LENGTH]


def without_url_secrets(text: str) -> str:
    """HTTP clients quote the whole URL in their errors, with its password and any token in its query."""
    return _URL_QUERY.sub(r"\1***", _URL_LOGIN.sub("***@", text))
