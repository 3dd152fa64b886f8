"""What a handler or a decoder raises to say whether and when a record is tried again.

Any other exception is a failed attempt.
"""

from concurrent.futures import Future
from typing import Any

from guardian.durations import Duration, seconds

_LONGEST_WAIT = 3600.0


class RetryAfter(Exception):
    """The downstream is busy: try again after this long, an hour at most. It spends no attempt."""

    def __init__(self, wait: Duration, reason: str = "the downstream asked to wait") -> None:
        super().__init__(wait, reason)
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
