"""Decides from an HTTP response whether its record is finished, retried or a dead letter."""

import contextlib
import time
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz

from guardian import NeverRetry, RetryAfter

_DEFAULT_WAIT = 1.0


class RequestFailed(Exception):
    """Guardian retries the record, and works out whether this is an outage or a bad record."""


def check(status: int, retry_after: str | None, retry_statuses: Collection[int] = ()) -> None:
    """Return if the record was delivered. The body is never quoted, since it may echo a credential."""
    if 200 <= status < 300:
        return
    message = f"the endpoint answered {status}"
    if 400 <= status < 500 and status not in (408, 429, *retry_statuses):
        raise NeverRetry(message)
    wait = _seconds(retry_after or "")
    if wait is not None or status == 429:
        raise RetryAfter(_DEFAULT_WAIT if wait is None else wait, message)
    raise RequestFailed(message + ("; redirects are not followed" if status < 400 else ""))


def _seconds(retry_after: str) -> float | None:
    """Retry-After is a number of seconds or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return min(max(0.0, mktime_tz(date) - time.time() if date else float(retry_after)), 3600.0)
    return None
