"""What a handler or a decoder raises to say whether and when a record is tried again.

Any other exception is a failed attempt.
"""

import contextlib
import time
from concurrent.futures import Future
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from guardian.durations import Duration, seconds

_DEFAULT_WAIT = 1.0
_LONGEST_WAIT = 3600.0
_MAX_HEADER_LENGTH = 100


def _header_seconds(header: str | bytes) -> float:
    text = (header.decode("latin-1") if isinstance(header, bytes) else header).strip()[:_MAX_HEADER_LENGTH]
    with contextlib.suppress(ValueError):
        return seconds(text)
    with contextlib.suppress(ValueError, OverflowError, IndexError):
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return _DEFAULT_WAIT


class RetryAfter(Exception):
    """The downstream is busy: try again after this long, an hour at most. It spends no attempt.

    `wait` is a duration, or a Retry-After header as it comes: seconds or an HTTP date. If the header is missing
    (None) or unreadable, the wait is one second.
    """

    def __init__(self, wait: Duration | bytes | None, reason: str = "the downstream asked to wait") -> None:
        super().__init__(wait, reason)
        if wait is None or isinstance(wait, str | bytes):
            wait = _header_seconds(wait or "")
        elif isinstance(wait, timedelta):
            wait = wait.total_seconds()
        if isinstance(wait, int | float):
            wait = max(wait, 0)  # A rate limit's reset time may have just passed.
        self.seconds = min(seconds(wait, "RetryAfter"), _LONGEST_WAIT)

    def __str__(self) -> str:
        return f"{self.args[1]} (retry after {self.seconds:g} s)"


class NeverRetry(Exception):
    """The record itself is at fault: it goes to dead letters at once."""


class Expired(Exception):
    """The record is older than `expire_after`. Hooks get this as the error of its dead letter."""


class Inconclusive(Exception):
    """A decoder failed, and the record may not be at fault. So this is a failure like a handler's."""


class NotReady(Exception):
    """A decoder needs something that is being fetched. It is called again once `future` is done."""

    def __init__(self, future: Future[Any]) -> None:
        self.future = future
