"""A bounded buffer in front of one topic, for callers that cannot wait for the budget themselves."""

import asyncio
import logging
import math
import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, get_args

from prometheus_client import Counter, Gauge

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.settings import Settings
from guardian.logs import RateLimitedLog
from guardian.produce import forks, native
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.deliveries import Delivery
from guardian.produce.exits import ExitHook
from guardian.produce.gevent_hub import on_main_thread
from guardian.produce.throttle import reservations
from guardian.produce.throttle.reservations import Reservation
from guardian.produce.throttle.throttle import Mode, Priority, Throttle, valid_priority
from guardian.text import printable

if TYPE_CHECKING:
    from confluent_kafka._types import HeadersType

log = logging.getLogger(__name__)

FullPolicy = Literal["block", "refuse", "drop_oldest"]
DropReason = Literal["refused", "displaced", "undelivered"]

_DROPPED = Counter(
    "guardian_buffer_dropped", "Records that a buffer refused or dropped.", ["topic", "reason"]
)
_BUFFERED = Gauge("guardian_buffer_records", "Records that wait in a buffer.", ["topic"])
_CHECK_INTERVAL = 0.005  # Callers poll, which works alike for threads, greenlets and coroutines.
_MIN_FLUSH_TIMEOUT = 1.0  # Time to deliver the records that were admitted just before `close` timed out.
_CLOSED_EARLY = "it was closed before they could be sent"


class _BufferedRecord(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: "HeadersType"
    timestamp: int
    size: int
    reserved: bool  # Already admitted by the web middleware.


class Buffer:
    """Accepts records immediately, and sends them in order as fast as the budget allows. Thread-safe.

    Every record given to `put` is either acknowledged by the broker or counted in `dropped`.
    """

    def __init__(
        self,
        kafka: Settings,
        topic: str,
        *,
        when_full: FullPolicy,
        max_records: int = 10_000,
        max_bytes: int = 32 * 2**20,
        priority: Priority = "normal",
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
    ) -> None:
        if when_full not in get_args(FullPolicy):
            raise ConfigError(f"when_full: {when_full!r} is not one of block, refuse and drop_oldest")
        if max_records < 1 or max_bytes < 1:
            raise ConfigError("a buffer's max_records and max_bytes must be at least 1")
        self._topic, self._priority, self._when_full = topic, valid_priority(priority), when_full
        self._max_records, self._max_bytes = max_records, max_bytes
        # While the broker is down, librdkafka's queue fills first, and its default limit is 1 GB.
        limits = {
            "queue.buffering.max.messages": max_records,
            "queue.buffering.max.kbytes": math.ceil(max_bytes / 1024),
        }
        self._producer = AsyncProducer({**limits, **kafka}, throttle=throttle, signal_prefix=signal_prefix)
        self._produce = partial(self._producer.produce, topic, priority=priority, max_wait=math.inf)
        self.dropped: dict[DropReason, int] = dict.fromkeys(get_args(DropReason), 0)
        self._records: deque[_BufferedRecord] = deque()
        self._bytes = 0
        self._add_to_gauge = on_main_thread(_BUFFERED.labels(topic).inc)
        self._log = RateLimitedLog(log, interval=60.0)
        self._lock = native.lock()  # Guards the records, their size and `dropped`.
        self._closed = False
        self._loop = asyncio.SelectorEventLoop(native.unpatched("selectors", "DefaultSelector")())
        self._not_empty = asyncio.Event()
        self._sender = self._loop.create_task(self._send_all())
        self._thread = native.Thread(self._loop.run_forever, "guardian-buffer")
        self._thread.start()
        self._exit_hook = ExitHook(self.close)
        forks.disable_after_fork(self, _ForkedBuffer)

    def put(
        self,
        value: str | bytes | None,
        key: str | bytes | None = None,
        *,
        headers: "HeadersType | None" = None,
        timestamp: int = 0,
        max_wait: float = math.inf,
    ) -> None:
        """Add a record, or raise `BufferError`. Only the `block` policy waits, and never on an event loop."""
        record = self._make_record(value, key, headers, timestamp)
        deadline = time.monotonic() + (0 if asyncio._get_running_loop() else max_wait)
        while not self._add(record, deadline):
            time.sleep(_CHECK_INTERVAL)

    async def put_async(
        self,
        value: str | bytes | None,
        key: str | bytes | None = None,
        *,
        headers: "HeadersType | None" = None,
        timestamp: int = 0,
        max_wait: float = math.inf,
    ) -> None:
        """Like `put`, but the `block` policy waits without blocking the event loop."""
        record = self._make_record(value, key, headers, timestamp)
        deadline = time.monotonic() + max_wait
        while not self._add(record, deadline):
            await asyncio.sleep(_CHECK_INTERVAL)

    def close(self, timeout: float = 10.0) -> None:
        """Keep sending for up to `timeout` seconds. Records left after that count as undelivered."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        self._exit_hook.cancel()
        self._loop.call_soon_threadsafe(self._start_draining, timeout)
        while self._thread.is_alive():
            time.sleep(_CHECK_INTERVAL)
        self._loop.close()
        if self.dropped["undelivered"]:  # The rate limit may have left out the last lines.
            log.warning("the buffer for %s has closed, and dropped %s", printable(self._topic), self.dropped)

    def __len__(self) -> int:
        return len(self._records)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make_record(
        self,
        value: str | bytes | None,
        key: str | bytes | None,
        headers: "HeadersType | None",
        timestamp: int,
    ) -> _BufferedRecord:
        value, key = _encode(value), _encode(key)
        pairs = list(headers.items() if isinstance(headers, dict) else headers or ())
        size = len(value or b"") + len(key or b"") + sum(len(k) + len(_encode(v) or b"") for k, v in pairs)
        if size > self._max_bytes:
            self._count_dropped("refused", 1, "a record is larger than max_bytes")
            raise ValueError(f"a record of {size} bytes exceeds the buffer's max_bytes, {self._max_bytes}")
        timestamp = timestamp or time.time_ns() // 1_000_000  # Its wait here is part of its age.
        return _BufferedRecord(value, key, pairs, timestamp, size, reserved=False)

    def _fits(self, record: _BufferedRecord) -> bool:
        return len(self._records) < self._max_records and self._bytes + record.size <= self._max_bytes

    def _add(self, record: _BufferedRecord, deadline: float) -> bool:
        """Return False if the caller should wait for room."""
        displaced = 0
        with self._lock:
            if self._closed:
                raise GuardianError("this buffer is closed")
            while self._when_full == "drop_oldest" and not self._fits(record):
                self._bytes -= self._records.popleft().size
                displaced += 1
            if fits := self._fits(record):
                self._append(record)
        if not fits:
            if self._when_full == "block" and time.monotonic() < deadline:
                return False
            self._count_dropped("refused", 1, "it is full")
            raise BufferError(f"the buffer for {self._topic!r} is full")
        self._add_to_gauge(1 - displaced)
        if displaced:
            self._count_dropped("displaced", displaced, "it is full")
        return True

    def _append(self, record: _BufferedRecord) -> None:
        if (reservation := reservations.current.get()) and reservation.spend(self._topic, 1):
            record = record._replace(reserved=True)
        self._records.append(record)
        self._bytes += record.size
        if len(self._records) == 1:
            self._loop.call_soon_threadsafe(self._not_empty.set)

    def _pop(self) -> _BufferedRecord | None:
        with self._lock:
            if not self._records:
                return None
            record = self._records.popleft()
            self._bytes -= record.size
        self._add_to_gauge(-1)
        return record

    def _count_dropped(self, reason: DropReason, count: int, cause: object) -> None:
        with self._lock:
            total = self.dropped[reason] = self.dropped[reason] + count
        _add_dropped(self._topic, reason, count)
        self._log(f"the buffer for {self._topic}: {total} {reason} so far: {cause}", kind=reason)

    async def _send_all(self) -> None:
        while not self._closed or self._records:
            if record := self._pop():
                await self._send(record)
                await asyncio.sleep(0)  # Let the loop handle delivery reports.
            else:
                await self._not_empty.wait()
                self._not_empty.clear()

    async def _send(self, record: _BufferedRecord) -> None:
        reservations.current.set(
            Reservation(self._producer.throttle, self._priority, [self._topic]) if record.reserved else None
        )
        try:
            delivery = await self._produce(
                record.value, record.key, headers=record.headers, timestamp=record.timestamp
            )
        except asyncio.CancelledError:
            self._count_dropped("undelivered", 1, _CLOSED_EARLY)
            raise
        except Exception as error:
            self._count_dropped("undelivered", 1, error)
        else:
            delivery.add_done_callback(self._on_delivery)

    def _on_delivery(self, delivery: Delivery) -> None:
        if error := delivery.exception():
            self._count_dropped("undelivered", 1, error)

    def _start_draining(self, timeout: float) -> None:
        self._draining = self._loop.create_task(self._drain(timeout))
        self._draining.add_done_callback(lambda _: self._loop.stop())

    async def _drain(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._not_empty.set()
        await asyncio.wait([self._sender], timeout=timeout)
        self._sender.cancel()
        if remaining := sum(1 for _ in iter(self._pop, None)):
            self._count_dropped("undelivered", remaining, _CLOSED_EARLY)
        await self._producer.close(max(deadline - time.monotonic(), _MIN_FLUSH_TIMEOUT))


class _ForkedBuffer(Buffer):
    put = put_async = forks.raise_fork_error

    def close(self, timeout: float = 10.0) -> None:
        """Do nothing: the buffer belongs to the parent process."""


@on_main_thread
def _add_dropped(topic: str, reason: DropReason, count: int) -> None:
    _DROPPED.labels(topic, reason).inc(count)


def _encode(data: str | bytes | None) -> bytes | None:
    if data is None or isinstance(data, bytes):
        return data
    if isinstance(data, str):
        return data.encode()
    raise TypeError(f"a value, key or header must be bytes, str or None, not {type(data).__name__}")
