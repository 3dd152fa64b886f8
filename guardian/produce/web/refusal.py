"""The HTTP response to a refused request."""

import json
import math
import random
from http import HTTPStatus
from typing import Literal, Self

from prometheus_client import Counter

from guardian.pools.pool import PoolTimeout
from guardian.produce.throttle.throttle import Throttled

Reason = Literal["budget", "client_rate", "queue", "pool"]

REQUESTS = Counter("guardian_http_requests", "Requests admitted, or refused, by cause.", ["outcome"])

# What an endpoint may raise when it is overloaded. `Throttled` is a BufferError.
OVERLOAD_ERRORS = (BufferError, PoolTimeout)

_RESPONSES: dict[Reason, tuple[HTTPStatus, str]] = {
    "budget": (HTTPStatus.TOO_MANY_REQUESTS, "The service is taking more than it can process."),
    "client_rate": (HTTPStatus.TOO_MANY_REQUESTS, "This client is over its rate."),
    "queue": (HTTPStatus.SERVICE_UNAVAILABLE, "Too many requests are waiting."),
    "pool": (HTTPStatus.SERVICE_UNAVAILABLE, "No connection is free."),
}


class Refusal(Exception):
    def __init__(self, reason: Reason, retry_after: float = 1.0) -> None:
        self.reason = reason
        self.retry_after = retry_after

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        """The refusal for one of `OVERLOAD_ERRORS`."""
        if isinstance(error, Throttled):
            return cls("budget", error.retry_after)
        return cls("pool" if isinstance(error, PoolTimeout) else "queue")

    def response(self) -> tuple[HTTPStatus, list[tuple[str, str]], bytes]:
        """Count the refusal, and return its status, headers and body."""
        REQUESTS.labels(self.reason).inc()
        status, detail = _RESPONSES[self.reason]
        # Add jitter, so that clients that were refused together do not retry together.
        earliest = max(math.ceil(self.retry_after), 1)
        seconds = random.randint(earliest, earliest + max(earliest // 2, 4))
        body = json.dumps({"detail": detail, "reason": self.reason, "retry_after": seconds}).encode()
        headers = [
            ("retry-after", str(seconds)),
            ("content-type", "application/json"),
            ("content-length", str(len(body))),
        ]
        return status, headers, body
