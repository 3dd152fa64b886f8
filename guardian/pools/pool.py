"""A concurrency limit for a downstream service whose client has no pool."""

import asyncio
import contextlib
import threading
from collections import deque
from concurrent.futures import Future

from guardian.durations import Duration, seconds
from guardian.errors import ConfigError, GuardianError


class PoolTimeout(GuardianError, TimeoutError):
    """No slot of a `Pool` became free in time, or too many callers were already waiting."""


class Pool:
    """At most `size` callers at once, as `with pool:` or `async with pool:`, from any thread or loop.

    Up to `max_waiting` more callers wait in order of arrival, each for at most `max_wait`.
    """

    def __init__(
        self, size: int, *, max_wait: Duration = 30, max_waiting: int = 1000, name: str = "pool"
    ) -> None:
        if not isinstance(size, int) or size < 1:
            raise ConfigError(f"a pool's size must be a whole number of at least 1, not {size!r}")
        self.size = size
        self.name = name
        self.used = 0
        self._max_wait = seconds(max_wait, "max_wait")
        self._max_waiting = max_waiting
        self._waiters: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def __enter__(self) -> None:
        if waiter := self._acquire_or_queue():
            try:
                waiter.result(self._max_wait)
            except BaseException as error:
                raise self._cancel_wait(waiter, error) from None

    async def __aenter__(self) -> None:
        if waiter := self._acquire_or_queue():
            try:
                async with asyncio.timeout(self._max_wait):
                    await asyncio.wrap_future(waiter)
            except BaseException as error:
                raise self._cancel_wait(waiter, error) from None

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._waiters:
                waiter = self._waiters.popleft()
                if waiter.set_running_or_notify_cancel():
                    return waiter.set_result(None)  # The slot passes directly to the waiter.
            self.used -= 1
        return None

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def _acquire_or_queue(self) -> Future[None] | None:
        """Take a free slot and return None, or return a future that resolves when the caller has a slot."""
        with self._lock:
            if self.used < self.size:
                self.used += 1
                return None
            if len(self._waiters) >= self._max_waiting:
                raise PoolTimeout(
                    f"{self.name}: all {self.size} slots are in use, with {self.waiting} waiting"
                )
            self._waiters.append(waiter := Future[None]())
            return waiter

    def _cancel_wait(self, waiter: Future[None], error: BaseException) -> BaseException:
        """Stop waiting, and return the exception to raise."""
        if waiter.cancel():
            with self._lock, contextlib.suppress(ValueError):
                self._waiters.remove(waiter)
        else:  # The waiter got a slot at the last moment, so release it.
            self.__exit__()
        if isinstance(error, TimeoutError):
            return PoolTimeout(f"{self.name}: none of {self.size} slots became free in {self._max_wait:g} s")
        return error
