"""A limit of Guardian's own, for a downstream that has no pool."""

import asyncio
import contextlib
import threading
from collections import deque
from concurrent.futures import Future

from guardian.durations import Duration, seconds
from guardian.errors import ConfigError, GuardianError


class PoolTimeout(GuardianError, TimeoutError):
    """No slot of a `Pool` came free in time, or too many were waiting for one."""


class Pool:
    """At most `size` callers at once, as `with pool:` or `async with pool:`, from any thread or loop.

    Others wait in order of arrival, for at most `max_wait`, and at most `max_waiting` of them.
    """

    def __init__(
        self, size: int, *, max_wait: Duration = 30, max_waiting: int = 1000, name: str = "pool"
    ) -> None:
        if not isinstance(size, int) or size < 1:
            raise ConfigError(f"a pool's size is a whole number from 1, not {size!r}")
        self.size = size
        self.name = name
        self.used = 0
        self._max_wait = seconds(max_wait, "max_wait")
        self._max_waiting = max_waiting
        self._turns: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._turns)

    def __enter__(self) -> None:
        if turn := self._join():
            try:
                turn.result(self._max_wait)
            except BaseException as error:
                raise self._leave(turn, error) from None

    async def __aenter__(self) -> None:
        if turn := self._join():
            try:
                async with asyncio.timeout(self._max_wait):
                    await asyncio.wrap_future(turn)
            except BaseException as error:
                raise self._leave(turn, error) from None

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._turns:
                turn = self._turns.popleft()
                if turn.set_running_or_notify_cancel():
                    return turn.set_result(None)  # the slot changes hands and is never free
            self.used -= 1
        return None

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def _join(self) -> Future[None] | None:
        """Take a free slot, or return a turn to wait for."""
        with self._lock:
            if self.used < self.size:
                self.used += 1
                return None
            if len(self._turns) >= self._max_waiting:
                raise PoolTimeout(f"{self.name}: all {self.size} slots are in use and {self.waiting} wait")
            self._turns.append(turn := Future[None]())
            return turn

    def _leave(self, turn: Future[None], error: BaseException) -> BaseException:
        """Stop waiting, and return what to raise."""
        if turn.cancel():
            with self._lock, contextlib.suppress(ValueError):
                self._turns.remove(turn)
        else:  # the slot came at the last moment
            self.__exit__()
        if isinstance(error, TimeoutError):
            return PoolTimeout(f"{self.name}: none of {self.size} slots came free in {self._max_wait:g} s")
        return error
