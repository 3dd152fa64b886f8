"""The gate alone: ask it before each write, with whichever Kafka client you use."""

import asyncio
import os
import random
import secrets
import socket
import threading
import time
import weakref
from collections.abc import Generator
from contextlib import closing
from typing import Literal, Self, cast, get_args

from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection, with_environment
from guardian.produce.throttle.budgets import BudgetTable, Status
from guardian.produce.throttle.signal_client import SignalClient
from guardian.wire.signals import PRIORITIES, SignalTopics
from guardian.wire.signals import Priority as Priority

Mode = Literal["off", "observe", "enforce"]

RECHECK = 0.2  # A waiter looks this often whether the budget has changed.
SLOWEST = 5.0  # `retry_after` counts at most this long for each record ahead: a tiny share soon changes.


class Throttled(BufferError):
    """The topic's budget is spent. Nothing was written."""

    def __init__(self, topic: str, priority: Priority, retry_after: float) -> None:
        super().__init__(topic, priority, retry_after)
        self.topic, self.priority, self.retry_after = topic, priority, retry_after

    def __str__(self) -> str:
        return (
            f"the budget for {self.topic!r} at priority {self.priority} is spent; "
            f"retry in {self.retry_after:.3g} s"
        )


class Throttle:
    """Admits, delays or refuses records, by the budgets that watchers publish.

    It starts open, connects at first use and never waits for Kafka.
    It is safe across threads, and works after a fork. Of `kafka` it uses only the address and the
    authentication. GUARDIAN_THROTTLE overrules `mode`.
    """

    def __init__(
        self, kafka: Settings | None = None, *, mode: Mode | None = None, signal_prefix: str | None = None
    ) -> None:
        self.mode = _mode(mode)
        self._topics = SignalTopics.named(signal_prefix)
        self._kafka = {} if self.mode == "off" else connection(with_environment(kafka or {}))
        if self.mode != "off":
            clients.prepared(self._kafka)  # A mistake here would otherwise only be logged.
        self._closed = False
        self._reset()
        _throttles.add(self)

    def connect(self) -> None:
        """Start listening for budgets now, and not at first use. It does not wait for Kafka.

        Do not call it in a process that is about to fork: a client that is starting can hold a lock of the
        C library, which the child's clients would then wait for for ever.
        """
        with self._lock:
            self._connect()

    def admit(self, topic: str, priority: Priority = "normal", max_wait: float = 1.0, count: int = 1) -> None:
        """Return once `count` records may be written to `topic`, or raise `Throttled`.

        It refuses at once when their turn is more than `max_wait` seconds away. On a thread that runs an
        event loop it never waits: use `admit_async` there.
        """
        if count == 1:
            try:
                return self._permits[priority][topic].pop()
            except LookupError:
                pass
        if asyncio._get_running_loop() is not None:
            max_wait = min(max_wait, 0)
        with closing(self._queue(topic, priority, max_wait, count)) as pauses:
            for pause in pauses:
                time.sleep(pause)
        return None

    async def admit_async(
        self, topic: str, priority: Priority = "normal", max_wait: float = 1.0, count: int = 1
    ) -> None:
        """`admit`, waiting without blocking the event loop."""
        if count == 1:
            try:
                return self._permits[priority][topic].pop()
            except LookupError:
                pass
        with closing(self._queue(topic, priority, max_wait, count)) as pauses:
            for pause in pauses:
                await asyncio.sleep(pause)
        return None

    def charge(self, topic: str, priority: Priority = "normal", count: int = 1) -> None:
        """Count records that are written whatever the budget; later ones pay for them.

        A negative `count` gives back records that were admitted and then not written.
        """
        _check(topic, priority)
        with self._lock:
            self._connect()
            now = time.monotonic()
            self._gate.lane(topic, priority, now).charge(count, now)

    def status(self, topic: str) -> Status | None:
        """This process's limits on `topic`, or None if no watcher is known to protect it."""
        with self._lock:
            self._connect()
            return self._gate.status(topic, time.monotonic())

    def close(self) -> None:
        """Disconnect. From then on everything is admitted."""
        self._closed = True
        if self._link:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _queue(self, topic: str, priority: Priority, max_wait: float, count: int) -> Generator[float]:
        """Yield the pauses to make until the records are admitted. Closing it gives up their turn."""
        _check(topic, priority)
        if not (max_wait >= 0 and count >= 0):
            raise ConfigError(f"max_wait and count must be 0 or more, not {max_wait!r} and {count!r}")
        with self._lock:
            self._connect()
            now = time.monotonic()
            lane = self._gate.lane(topic, priority, now)
            if count > 1:
                lane.recall()
            if not count or lane.take(count, now):
                lane.lease(now)
                return
            turn, deadline = lane.join(count, now), now + max_wait
            left = lane.wait(turn, now)
            if left > max_wait:  # Under the same lock, so that no one has queued behind it.
                lane.leave(turn)
                raise Throttled(topic, priority, _retry_after(left, lane.enforced.rate))
        try:
            while left:
                yield min(left, RECHECK)
                with self._lock:
                    now = time.monotonic()
                    left = lane.wait(turn, now)
                if left and now + left > deadline:
                    raise Throttled(topic, priority, _retry_after(left, lane.enforced.rate))
        finally:
            if left:
                with self._lock:
                    lane.leave(turn)

    def _reset(self) -> None:
        name = f"{socket.gethostname()[:200]}-{os.getpid()}-{secrets.token_hex(2)}"
        mode: Literal["observe", "enforce"] = "observe" if self.mode == "observe" else "enforce"
        self._lock = threading.Lock()
        self._gate = BudgetTable(name, mode, time.monotonic(), random.SystemRandom().random())
        self._permits = self._gate.permits
        self._link: SignalClient | None = None

    def _connect(self) -> None:
        if self._link is None and self.mode != "off" and not self._closed:
            self._link = SignalClient(self._kafka, self._topics, self._gate, self._lock)
            self._stop = weakref.finalize(self, self._link.stop)  # It also runs at exit.
            self._link.start()

    def _forked(self) -> None:
        """The child is a producer of its own. It connects with its first record, if it has one."""
        if self._link:
            self._stop.detach()
            self._link.abandon()
        self._reset()


def _retry_after(wait: float, rate: float) -> float:
    return min(wait, max(wait * rate, 1) * SLOWEST) if rate else SLOWEST


def _mode(given: Mode | None) -> Mode:
    switched = os.environ.get("GUARDIAN_THROTTLE", "").strip().lower()
    for name, mode in ("throttle mode", given), ("GUARDIAN_THROTTLE", switched or None):
        if mode is not None and mode not in get_args(Mode):
            raise ConfigError(f"{name}: {mode!r} is not one of off, observe and enforce")
    return cast(Mode, switched or given or "enforce")


def _check(topic: str, priority: Priority) -> None:
    if priority not in PRIORITIES:
        raise ConfigError(f"priority: {priority!r} is not one of critical, normal and low")
    if not isinstance(topic, str) or not 0 < len(topic) < 256:
        raise ConfigError(f"topic: {topic!r:.80} is not the name of a topic")


def _after_fork() -> None:
    for throttle in list(_throttles):
        throttle._forked()


_throttles: weakref.WeakSet[Throttle] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
