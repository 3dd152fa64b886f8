"""The throttle without a producer: call it before each write, with any Kafka client."""

import asyncio
import os
import random
import secrets
import socket
import time
import weakref
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Literal, Self, cast, get_args

from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.rotation import CREDENTIALS
from guardian.kafka.secrets import Rotating, current
from guardian.kafka.settings import Settings, connection, with_environment
from guardian.produce import native
from guardian.produce.throttle.budgets import BudgetTable, ThrottleStatus
from guardian.produce.throttle.signal_client import SignalClient
from guardian.wire.signals import PRIORITIES, SignalTopics
from guardian.wire.signals import Priority as Priority

Mode = Literal["off", "observe", "enforce"]

RECHECK_INTERVAL = 0.2  # How often a waiter checks whether the budget has changed.
# `retry_after` allows at most this many seconds for each record ahead, because a tiny limit rarely lasts.
MAX_SECONDS_PER_RECORD = 5.0


class Throttled(BufferError):
    """The topic's budget is spent. Nothing was written."""

    def __init__(self, topic: str, priority: Priority, retry_after: float) -> None:
        super().__init__(topic, priority, retry_after)
        self.topic, self.priority, self.retry_after = topic, priority, retry_after

    def __str__(self) -> str:
        advice = f"retry in {self.retry_after:.3g} s"
        return f"the budget for {self.topic!r} at priority {self.priority} is spent; {advice}"


class Throttle:
    """Admits, delays or refuses records, by the budgets that watchers publish.

    It starts with no limits, connects at first use and never waits for Kafka. It is thread-safe, and works
    after a fork. It uses only the address, network and authentication settings in `kafka`.
    GUARDIAN_THROTTLE overrides `mode`.
    """

    def __init__(
        self, kafka: Settings | None = None, *, mode: Mode | None = None, signal_prefix: str | None = None
    ) -> None:
        self.mode = _resolve_mode(mode)
        self._topics = SignalTopics.with_prefix(signal_prefix)
        self._kafka = {} if self.mode == "off" else connection(with_environment(kafka or {}))
        if self.mode != "off":
            clients.prepared(self._kafka)  # Raise for a bad setting now. The thread could only log it.
        self._credentials = {name: self._kafka[name] for name in CREDENTIALS if self._kafka.get(name)}
        for name in self._credentials:
            self._kafka[name] = Rotating.of(partial(_credential, self._credentials, name))
        self._closed = False
        self._reset()
        _throttles.add(self)

    def connect(self) -> None:
        """Start listening for budgets now instead of at first use. It does not wait for Kafka.

        Do not call it in a process that is about to fork: a client that is starting can hold a lock of the
        C library, and the child's clients would then deadlock on it.
        """
        with self._lock:
            self._connect()

    def admit(self, topic: str, priority: Priority = "normal", max_wait: float = 1.0, count: int = 1) -> None:
        """Return once `count` records may be written to `topic`, or raise `Throttled`.

        It raises immediately if the wait would be longer than `max_wait` seconds. On a thread that runs an
        event loop it never waits: use `admit_async` there.
        """
        if count == 1:
            try:
                return self._permits[priority][topic].pop()
            except LookupError:
                pass
        if asyncio._get_running_loop() is not None:
            max_wait = min(max_wait, 0)
        with closing(self._wait_for_tokens(topic, priority, max_wait, count)) as delays:
            for delay in delays:
                time.sleep(delay)
        return None

    async def admit_async(
        self, topic: str, priority: Priority = "normal", max_wait: float = 1.0, count: int = 1
    ) -> None:
        """Like `admit`, but waits without blocking the event loop."""
        if count == 1:
            try:
                return self._permits[priority][topic].pop()
            except LookupError:
                pass
        with closing(self._wait_for_tokens(topic, priority, max_wait, count)) as delays:
            for delay in delays:
                await asyncio.sleep(delay)
        return None

    def charge(self, topic: str, priority: Priority = "normal", count: int = 1) -> None:
        """Count records that are written regardless of the budget. They use up later records' budget.

        A negative `count` refunds records that were admitted and then not written.
        """
        _validate(topic, priority)
        with self._lock:
            self._connect()
            now = time.monotonic()
            self._budgets.limiter(topic, priority, now).charge(count, now)

    def status(self, topic: str) -> ThrottleStatus | None:
        """This process's limits on `topic`, or None if no watcher is known to protect it."""
        with self._lock:
            self._connect()
            return self._budgets.status(topic, time.monotonic())

    def set_sasl_credentials(self, username: str, password: str) -> None:
        """Use these for PLAIN or SCRAM from the next login on."""
        self._credentials.update(zip(CREDENTIALS, (username, password), strict=True))

    def close(self) -> None:
        """Disconnect. From then on everything is admitted."""
        self._closed = True
        if self._signal_client:
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _wait_for_tokens(
        self, topic: str, priority: Priority, max_wait: float, count: int
    ) -> Generator[float]:
        """Yield times to sleep until the records are admitted. Closing the generator cancels the wait."""
        _validate(topic, priority)
        if not (max_wait >= 0 and count >= 0):
            raise ConfigError(f"max_wait and count must be 0 or more, not {max_wait!r} and {count!r}")
        with self._lock:
            self._connect()
            now = time.monotonic()
            limiter = self._budgets.limiter(topic, priority, now)
            if count > 1:
                limiter.return_permits()
            if not count or limiter.try_admit(count, now):
                limiter.issue_permits(now)
                return
            waiter, deadline = limiter.add_waiter(count, now), now + max_wait
            remaining = limiter.poll_waiter(waiter, now)
            if remaining > max_wait:  # The lock is still held, so no other waiter is behind this one.
                limiter.cancel_waiter(waiter)
                raise Throttled(topic, priority, _retry_after(remaining, limiter.enforced.rate))
        try:
            while remaining:
                yield min(remaining, RECHECK_INTERVAL)
                with self._lock:
                    now = time.monotonic()
                    remaining = limiter.poll_waiter(waiter, now)
                if remaining and now + remaining > deadline:
                    raise Throttled(topic, priority, _retry_after(remaining, limiter.enforced.rate))
        finally:
            if remaining:
                with self._lock:
                    limiter.cancel_waiter(waiter)

    def _reset(self) -> None:
        name = f"{socket.gethostname()[:200]}-{os.getpid()}-{secrets.token_hex(2)}"
        mode: Literal["observe", "enforce"] = "observe" if self.mode == "observe" else "enforce"
        self._lock = native.lock()
        self._budgets = BudgetTable(name, mode, time.monotonic(), random.SystemRandom().random())
        self._permits = self._budgets.permits
        self._signal_client: SignalClient | None = None

    def _connect(self) -> None:
        if self._signal_client is None and self.mode != "off" and not self._closed:
            self._signal_client = SignalClient(self._kafka, self._topics, self._budgets, self._lock)
            self._finalizer = weakref.finalize(self, self._signal_client.stop)  # It also runs at exit.
            self._signal_client.start()

    def _reset_after_fork(self) -> None:
        """A forked child is a separate producer, with its own name. It connects at first use."""
        if self._signal_client:
            self._finalizer.detach()
            self._signal_client.leak()
        self._reset()


def _credential(credentials: Settings, name: str) -> str:
    return str(current(credentials[name]))


def _retry_after(wait: float, rate: float) -> float:
    return min(wait, max(wait * rate, 1) * MAX_SECONDS_PER_RECORD) if rate else MAX_SECONDS_PER_RECORD


def _resolve_mode(given: Mode | None) -> Mode:
    from_environment = os.environ.get("GUARDIAN_THROTTLE", "").strip().lower()
    for name, mode in ("throttle mode", given), ("GUARDIAN_THROTTLE", from_environment or None):
        if mode is not None and mode not in get_args(Mode):
            raise ConfigError(f"{name}: {mode!r} is not one of off, observe and enforce")
    return cast(Mode, from_environment or given or "enforce")


def valid_priority(priority: Priority) -> Priority:
    if priority not in PRIORITIES:
        raise ConfigError(f"priority: {priority!r} is not one of critical, normal and low")
    return priority


def _validate(topic: str, priority: Priority) -> None:
    valid_priority(priority)
    if not isinstance(topic, str) or not 0 < len(topic) < 256:
        raise ConfigError(f"topic: {topic!r:.80} is not the name of a topic")


def _after_fork() -> None:
    for throttle in list(_throttles):
        throttle._reset_after_fork()


_throttles: weakref.WeakSet[Throttle] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
