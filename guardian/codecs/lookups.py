"""Caches what is made from a registry's schemas. They are fetched on threads, so that a caller never blocks."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, Literal, NamedTuple, TypeVar

from guardian.errors import GuardianError
from guardian.retry import Inconclusive, NotReady, RetryAfter

Key = TypeVar("Key", bound=Hashable)
Found = TypeVar("Found")

_MAX_CONCURRENT_LOOKUPS = 8
_FAILURE_TTL = {"outage": 1.0, "unknown": 10.0, "unusable": 60.0}


class UnknownSchema(Exception):
    """The registry has no schema with this id."""


class UnusableSchema(Exception):
    """No record of this schema can be decoded."""


class _Failure(NamedTuple):
    kind: Literal["outage", "unknown", "unusable"]
    reason: str
    at: float


class Lookups(Generic[Key, Found]):
    def __init__(self, fetch: Callable[[Key], Found], capacity: int = 1000) -> None:
        """It keeps `capacity` results, and as many failures. Any other exception than the two above is an outage."""
        self._fetch = fetch
        self._capacity = capacity
        self.found: dict[Key, Found] = {}  # may be read without the lock
        self._failures: dict[Key, _Failure] = {}  # Separate, so that invalid ids cannot evict a schema.
        self._pending: dict[Key, Future[None]] = {}
        self._lock = threading.Lock()

    def get(self, key: Key) -> Found:
        """Raises NotReady while it is being fetched. After a failed lookup, raises `_exception`."""
        with self._lock:
            if key in self.found:
                return self.found[key]
            failure = self._failures.get(key)
            if failure and time.monotonic() - failure.at < _FAILURE_TTL[failure.kind]:
                raise self._exception(failure)
            if key not in self._pending and len(self._pending) < _MAX_CONCURRENT_LOOKUPS:
                threading.Thread(
                    target=self._look_up, args=[key], name="guardian-schema", daemon=True
                ).start()
                self._pending[key] = future = Future[None]()
                future.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
            raise NotReady(self._pending.get(key) or next(reversed(self._pending.values())))

    def last_failure(self, key: Key) -> str | None:
        failure = self._failures.get(key)
        return failure.reason if failure else None

    def _exception(self, failure: _Failure) -> Exception:
        """RetryAfter makes the record wait, Inconclusive spends an attempt, and ValueError dead-letters it."""
        if failure.kind == "outage":
            return RetryAfter(_FAILURE_TTL["outage"], failure.reason)
        if failure.kind == "unknown" and not self.found:
            return Inconclusive(
                f"{failure.reason}, and no lookup has succeeded yet; is it the producers' registry?"
            )
        return ValueError(failure.reason)

    def _look_up(self, key: Key) -> None:
        result: Found | _Failure
        try:
            result = self._fetch(key)
        except UnknownSchema as error:
            result = _Failure("unknown", str(error), time.monotonic())
        except UnusableSchema as error:
            result = _Failure("unusable", str(error), time.monotonic())
        except GuardianError as error:
            result = _Failure("outage", str(error), time.monotonic())
        except Exception as error:
            reason = f"the schema registry gave an unexpected response: {error!r}"
            result = _Failure("outage", reason, time.monotonic())
        with self._lock:
            self._failures.pop(key, None)
            if isinstance(result, _Failure):
                self._failures[key] = result
            else:
                self.found[key] = result
            for cache in self._failures, self.found:
                if len(cache) > self._capacity:
                    del cache[next(iter(cache))]
            done = self._pending.pop(key)
        done.set_result(None)


def wait_for(call: Callable[[], Found]) -> Found:
    """Block until `call` no longer raises NotReady."""
    while True:
        try:
            return call()
        except NotReady as pending:
            pending.future.result()
