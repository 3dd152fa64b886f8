"""Readers by schema id. They are fetched on threads, so that a decoder never waits."""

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

MAX_SCHEMAS = 1000

_MAX_LOOKUPS = 8
_REPLICA_LAG = 1.0
_SECOND_LOOKS, _SECOND_LOOKS_PER = 16, 10.0
_LASTS = {"outage": 1.0, "unknown": 10.0, "unusable": 60.0}


class _Miss(NamedTuple):
    kind: Literal["outage", "unknown", "unusable"]
    reason: str
    at: float


class Lookups:
    def __init__(self, registry: Registry, prepare: Callable[[Entry], Read]) -> None:
        self._registry = registry
        self._prepare = prepare
        self.readers: dict[int, Read] = {}  # may be read without the lock
        self._misses: dict[int, _Miss] = {}  # apart, so that garbage cannot push a schema out
        self._pending: dict[int, Future[None]] = {}
        self._second_looks = deque([-math.inf] * _SECOND_LOOKS, maxlen=_SECOND_LOOKS)
        self._lock = threading.Lock()

    def reader(self, schema_id: int) -> Read:
        """Raises NotReady while it is being fetched, and else what the record's fate is to be."""
        with self._lock:
            if schema_id in self.readers:
                return self.readers[schema_id]
            miss = self._misses.get(schema_id)
            if miss and time.monotonic() - miss.at < _LASTS[miss.kind]:
                raise self._fate(miss)
            if schema_id not in self._pending and len(self._pending) < _MAX_LOOKUPS:
                threading.Thread(
                    target=self._look_up, args=[schema_id], name="guardian-avro", daemon=True
                ).start()
                self._pending[schema_id] = future = Future[None]()
                future.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
            raise NotReady(self._pending.get(schema_id) or next(reversed(self._pending.values())))

    def _fate(self, miss: _Miss) -> Exception:
        if miss.kind == "outage":
            return RetryAfter(_LASTS["outage"], miss.reason)
        if miss.kind == "unknown" and not self.readers:
            return Inconclusive(f"{miss.reason}, and has known none so far; is it the producers' registry?")
        return ValueError(miss.reason)

    def _look_up(self, schema_id: int) -> None:
        try:
            found = self._fetch(schema_id)
        except Exception as error:
            strange = f"the schema registry at {self._registry.url} gave a strange answer: {error!r}"
            found = _Miss(
                "outage", str(error) if isinstance(error, RegistryError) else strange, time.monotonic()
            )
        with self._lock:
            _keep(self._misses if isinstance(found, _Miss) else self.readers, schema_id, found)
            done = self._pending.pop(schema_id)
        done.set_result(None)

    def _fetch(self, schema_id: int) -> Read | _Miss:
        entry = self._registry.by_id(schema_id)
        # A new schema may not have reached this replica yet. A run of garbage is not worth the wait each time.
        if entry is None and time.monotonic() - self._second_looks[0] > _SECOND_LOOKS_PER:
            self._second_looks.append(time.monotonic())
            time.sleep(_REPLICA_LAG)
            entry = self._registry.by_id(schema_id)
        if entry is None:
            reason = f"the schema registry at {self._registry.url} has no schema {schema_id}"
            return _Miss("unknown", reason, time.monotonic())
        try:
            return self._prepare(entry)
        except Exception as error:
            return _Miss("unusable", f"schema {schema_id} cannot be used: {error}", time.monotonic())


def _keep(cache: dict[int, Any], schema_id: int, value: object) -> None:
    cache.pop(schema_id, None)
    cache[schema_id] = value
    if len(cache) > MAX_SCHEMAS:
        del cache[next(iter(cache))]
