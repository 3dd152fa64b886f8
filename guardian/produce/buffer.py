"""A bounded buffer before one topic, for callers that cannot wait for the budget themselves."""

import asyncio
import atexit
import logging
import math
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, get_args

from prometheus_client import Counter, Gauge

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.settings import Settings
from guardian.produce import forks
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.deliveries import Delivery
from guardian.produce.throttle import reservation
from guardian.produce.throttle.throttle import Mode, Priority, Throttle
from guardian.text import printable

if TYPE_CHECKING:
    from confluent_kafka._types import HeadersType

log = logging.getLogger(__name__)

Policy = Literal["block", "refuse", "drop_oldest"]
Loss = Literal["refused", "displaced", "undelivered"]

_DROPPED = Counter(
    "guardian_buffer_dropped", "Records that a buffer refused or dropped.", ["topic", "reason"]
)
_WAITING = Gauge("guardian_buffer_records", "Records that wait in a buffer.", ["topic"])
_RECHECK = 0.01
_LOG_EVERY = 60.0
_LAST_FLUSH = 1.0  # for the records that were admitted just before the close ran out of time


class _Record(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: "HeadersType"
    timestamp: int
    size: int
    paid: bool


class Buffer:
    """Takes records at once, and sends them in order, as fast as the budget allows. Safe across threads.

    Every record given to `put` is either acknowledged by the broker or counted in `dropped`.
    """

    def __init__(
        self,
        kafka: Settings,
        topic: str,
        *,
        when_full: Policy,
        max_records: int = 10_000,
        max_bytes: int = 32 * 2**20,
        priority: Priority = "normal",
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
    ) -> None:
        for name, value, kind in ("when_full", when_full, Policy), ("priority", priority, Priority):
            if value not in get_args(kind):
                raise ConfigError(f"{name}: {value!r} is not one of {', '.join(get_args(kind))}")
        if max_records < 1 or max_bytes < 1:
            raise ConfigError("a buffer's max_records and max_bytes must be at least 1")
        self._topic, self._priority, self._when_full = topic, priority, when_full
        self._max_records, self._max_bytes = max_records, max_bytes
        # While the broker is away, the client's own queue fills first. By default that would take 1 GB.
        limits = {
            "queue.buffering.max.messages": max_records,
            "queue.buffering.max.kbytes": math.ceil(max_bytes / 1024),
        }
        self._producer = AsyncProducer({**limits, **kafka}, throttle=throttle, signal_prefix=signal_prefix)
        self.dropped: dict[Loss, int] = dict.fromkeys(get_args(Loss), 0)
        self._records: deque[_Record] = deque()
        self._bytes = 0
        self._waiting = _WAITING.labels(topic)
        self._next_log: dict[Loss, float] = {}
        self._room = threading.Condition()  # guards all of the above
        self._closed = False
        self._loop = asyncio.new_event_loop()
        self._arrived = asyncio.Event()
        self._sender = self._loop.create_task(self._send_all())
        self._thread = threading.Thread(target=self._loop.run_forever, name="guardian-buffer", daemon=True)
        self._thread.start()
        atexit.register(self._at_exit)
        forks.guard(self, _Inherited)

    def put(
        self,
        value: str | bytes | None,
        key: str | bytes | None = None,
        *,
        headers: "HeadersType | None" = None,
        timestamp: int = 0,
        max_wait: float = math.inf,
    ) -> None:
        """Take a record, or raise `BufferError`. Only `block` waits, and never on a running event loop."""
        record = self._record(value, key, headers, timestamp)
        with self._room:
            if self._must_wait(record) and asyncio._get_running_loop() is None:
                self._room.wait_for(lambda: not self._must_wait(record), min(max_wait, threading.TIMEOUT_MAX))
            self._take(record)

    async def put_async(
        self,
        value: str | bytes | None,
        key: str | bytes | None = None,
        *,
        headers: "HeadersType | None" = None,
        timestamp: int = 0,
        max_wait: float = math.inf,
    ) -> None:
        """`put` for a coroutine, where `block` waits without blocking the loop."""
        record = self._record(value, key, headers, timestamp)
        deadline = time.monotonic() + max_wait
        while True:
            with self._room:
                if not self._must_wait(record) or time.monotonic() >= deadline:
                    return self._take(record)
            await asyncio.sleep(_RECHECK)

    def close(self, timeout: float = 10.0) -> None:
        """Go on sending for up to `timeout` seconds. What is left then counts as undelivered."""
        with self._room:
            if self._closed:
                return
            self._closed = True
            self._room.notify_all()
        atexit.unregister(self._at_exit)
        asyncio.run_coroutine_threadsafe(self._finish(timeout), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __len__(self) -> int:
        return len(self._records)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _at_exit(self) -> None:
        self.close()  # looked up now, since a fork changes it

    def _record(
        self,
        value: str | bytes | None,
        key: str | bytes | None,
        headers: "HeadersType | None",
        timestamp: int,
    ) -> _Record:
        value, key = _encode(value), _encode(key)
        pairs = list(headers.items() if isinstance(headers, dict) else headers or ())
        size = len(value or b"") + len(key or b"") + sum(len(k) + len(_encode(v) or b"") for k, v in pairs)
        if size > self._max_bytes:
            self._drop("refused", 1, "a record is larger than max_bytes")
            raise ValueError(f"a record of {size} bytes exceeds the buffer's max_bytes, {self._max_bytes}")
        return _Record(value, key, pairs, timestamp, size, paid=False)

    def _fits(self, record: _Record) -> bool:
        return len(self._records) < self._max_records and self._bytes + record.size <= self._max_bytes

    def _must_wait(self, record: _Record) -> bool:
        return self._when_full == "block" and not self._closed and not self._fits(record)

    def _take(self, record: _Record) -> None:
        if self._closed:
            raise GuardianError("this buffer is closed")
        while not self._fits(record):
            if self._when_full != "drop_oldest":
                self._drop("refused", 1, "it is full")
                raise BufferError(f"the buffer for {self._topic!r} is full")
            self._pop()
            self._drop("displaced", 1, "it is full")
        if not self._records:
            self._loop.call_soon_threadsafe(self._arrived.set)
        if (paid := reservation.current.get()) and paid.cover(self._topic, 1):
            record = record._replace(paid=True)
        self._records.append(record)
        self._bytes += record.size
        self._waiting.inc()

    def _pop(self) -> _Record | None:
        with self._room:
            if not self._records:
                return None
            record = self._records.popleft()
            self._bytes -= record.size
            self._waiting.dec()
            self._room.notify_all()
            return record

    def _drop(self, loss: Loss, count: int, cause: object) -> None:
        with self._room:
            self.dropped[loss] += count
            _DROPPED.labels(self._topic, loss).inc(count)
            if (now := time.monotonic()) >= self._next_log.get(loss, now):
                self._next_log[loss] = now + _LOG_EVERY
                topic, total = printable(self._topic), self.dropped[loss]
                log.warning("the buffer for %s: %d %s so far: %s", topic, total, loss, cause)

    async def _send_all(self) -> None:
        while not self._closed or self._records:
            if record := self._pop():
                await self._send(record)
                await asyncio.sleep(0)  # lets reports in
            else:
                await self._arrived.wait()
                self._arrived.clear()

    async def _send(self, record: _Record) -> None:
        paid = (
            reservation.Reservation(self._producer.throttle, self._priority, [self._topic])
            if record.paid
            else None
        )
        reservation.current.set(paid)
        try:
            delivery = await self._producer.produce(
                self._topic,
                record.value,
                record.key,
                headers=record.headers,
                timestamp=record.timestamp,
                priority=self._priority,
                max_wait=math.inf,
            )
        except asyncio.CancelledError:
            self._drop("undelivered", 1, "it was closed before the budget let them through")
            raise
        except Exception as error:
            self._drop("undelivered", 1, error)
        else:
            delivery.add_done_callback(self._delivered)

    def _delivered(self, delivery: Delivery) -> None:
        if error := delivery.exception():
            self._drop("undelivered", 1, error)

    async def _finish(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._arrived.set()
        await asyncio.wait([self._sender], timeout=timeout)
        self._sender.cancel()
        if left := sum(1 for _ in iter(self._pop, None)):
            self._drop("undelivered", left, "it was closed before the budget let them through")
        await self._producer.close(max(deadline - time.monotonic(), _LAST_FLUSH))


class _Inherited(Buffer):
    put = put_async = forks.refuse

    def close(self, timeout: float = 10.0) -> None:
        """The parent closes it."""


def _encode(data: str | bytes | None) -> bytes | None:
    if data is None or isinstance(data, bytes):
        return data
    if isinstance(data, str):
        return data.encode()
    raise TypeError(f"a value, key or header must be bytes, str or None, not {type(data).__name__}")
