"""Caches a reader for each schema id. Schemas are fetched on threads, so that a decoder never blocks."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

from guardian.codecs.avro.binary import Read
from guardian.codecs.registry import Entry, Registry, RegistryError
from guardian.retry import Inconclusive, NotReady, RetryAfter

_MAX_CONCURRENT_LOOKUPS = 8
_MAX_RECHECKS, _RECHECK_WINDOW = 16, 10.0
_FAILURE_TTL = {"outage": 1.0, "unknown": 10.0, "unusable": 60.0}


class _Failure(NamedTuple):
    kind: Literal["outage", "unknown", "unusable"]
    reason: str
    at: float


class ReaderCache:
    def __init__(
        self,
        registry: Registry,
        make_reader: Callable[[Entry], Read],
        *,
        capacity: int = 1000,
        recheck_delay: float = 1.0,
    ) -> None:
        """It keeps `capacity` readers, and as many failed lookups."""
        self._registry = registry
        self._make_reader = make_reader
        self._capacity = capacity
        self._recheck_delay = recheck_delay
        self.readers: dict[int, Read] = {}  # may be read without the lock
        self._failures: dict[int, _Failure] = {}  # Separate, so that invalid ids cannot evict a schema.
        self._pending: dict[int, Future[None]] = {}
        self._recheck_times = deque([-math.inf] * _MAX_RECHECKS, maxlen=_MAX_RECHECKS)
        self._lock = threading.Lock()

    def reader(self, schema_id: int) -> Read:
        """Raises NotReady while the schema is being fetched. After a failed lookup, raises `_exception`."""
        with self._lock:
            if schema_id in self.readers:
                return self.readers[schema_id]
            failure = self._failures.get(schema_id)
            if failure and time.monotonic() - failure.at < _FAILURE_TTL[failure.kind]:
                raise self._exception(failure)
            if schema_id not in self._pending and len(self._pending) < _MAX_CONCURRENT_LOOKUPS:
                threading.Thread(
                    target=self._look_up, args=[schema_id], name="guardian-avro", daemon=True
                ).start()
                self._pending[schema_id] = future = Future[None]()
                future.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
            raise NotReady(self._pending.get(schema_id) or next(reversed(self._pending.values())))

    def _exception(self, failure: _Failure) -> Exception:
        """RetryAfter makes the record wait, Inconclusive spends an attempt, and ValueError dead-letters it."""
        if failure.kind == "outage":
            return RetryAfter(_FAILURE_TTL["outage"], failure.reason)
        if failure.kind == "unknown" and not self.readers:
            return Inconclusive(
                f"{failure.reason}, and no lookup has succeeded yet; is it the producers' registry?"
            )
        return ValueError(failure.reason)

    def _look_up(self, schema_id: int) -> None:
        try:
            found = self._fetch(schema_id)
        except Exception as error:
            unexpected = f"the schema registry at {self._registry.url} gave an unexpected response: {error!r}"
            reason = str(error) if isinstance(error, RegistryError) else unexpected
            found = _Failure("outage", reason, time.monotonic())
        with self._lock:
            self._store(self._failures if isinstance(found, _Failure) else self.readers, schema_id, found)
            done = self._pending.pop(schema_id)
        done.set_result(None)

    def _fetch(self, schema_id: int) -> Read | _Failure:
        entry = self._registry.by_id(schema_id)
        # A new schema may not have reached this replica yet, so check again. The rate of rechecks is limited,
        # or a run of invalid ids would cost one wait each.
        if entry is None and time.monotonic() - self._recheck_times[0] > _RECHECK_WINDOW:
            self._recheck_times.append(time.monotonic())
            time.sleep(self._recheck_delay)
            entry = self._registry.by_id(schema_id)
        if entry is None:
            reason = f"the schema registry at {self._registry.url} has no schema {schema_id}"
            return _Failure("unknown", reason, time.monotonic())
        try:
            return self._make_reader(entry)
        except Exception as error:
            return _Failure("unusable", f"schema {schema_id} cannot be used: {error}", time.monotonic())

    def _store(self, cache: dict[int, Any], schema_id: int, value: object) -> None:
        cache.pop(schema_id, None)
        cache[schema_id] = value
        if len(cache) > self._capacity:
            del cache[next(iter(cache))]
