"""Lets each handler start its calls, in order of priority.

There is one for each event loop, so that a pool's high mark and the priorities also hold among several apps.
"""

import asyncio
import contextvars
import math
from collections.abc import Sequence
from typing import ClassVar

from guardian.clock import Clock
from guardian.consume.backpressure.pools import PoolLimiter
from guardian.consume.processing.blocking import BlockingGuard
from guardian.consume.processing.runner import HandlerRunner
from guardian.pools.adapters import resolve
from guardian.wire.signals import PRIORITIES

_TIMEOUT_CHECK_INTERVAL = 0.05
_MAX_STARVATION = 0.25  # After this long without a start, a handler goes first whatever its priority.


class Dispatcher:
    _running: ClassVar[dict[tuple[asyncio.AbstractEventLoop, Clock], "Dispatcher"]] = {}

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()  # What every call starts from.
        self._runners: list[HandlerRunner] = []
        self._pools: list[PoolLimiter] = []
        self._dispatched = asyncio.Event()
        self._requested = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._next_timeout_check = -math.inf
        self.guard = BlockingGuard()
        self.crash: Exception | None = None

    @classmethod
    def of_running_loop(cls, clock: Clock) -> "Dispatcher":
        return cls._running.get((asyncio.get_running_loop(), clock)) or cls(clock)

    def limiters(self, pools: Sequence[object]) -> list[PoolLimiter]:
        """One for each pool, however many handlers share it."""
        targets = [resolve(pool) for pool in pools]
        for pool, target in zip(pools, targets, strict=True):
            if not any(limiter.pool == target for limiter in self._pools):
                self._pools.append(PoolLimiter(pool, [limiter.name for limiter in self._pools]))
        return [limiter for limiter in self._pools if limiter.pool in targets]

    def add(self, runners: Sequence[HandlerRunner]) -> None:
        self._running[self._loop, self._clock] = self
        self._runners += runners
        self.request()

    def remove(self, runners: Sequence[HandlerRunner]) -> None:
        self._runners = [runner for runner in self._runners if runner not in runners]
        self._pools = [pool for pool in self._pools if any(pool in runner.pools for runner in self._runners)]
        if not self._runners:
            del self._running[self._loop, self._clock]

    def request(self) -> None:
        """Dispatch in the event loop's next iteration."""
        if not self._requested:
            self._requested = True
            self._loop.call_soon(self._dispatch, context=self._context)

    async def dispatched(self) -> None:
        """Wait for the next dispatch, or raise what made one fail."""
        if self.crash:
            raise self.crash
        self._dispatched.clear()
        await self._dispatched.wait()

    def _dispatch(self) -> None:
        self._requested = False
        self._dispatched.set()
        try:
            self._start_calls(self._clock())
        except Exception as error:  # The loop would only log it, and no dispatch would follow.
            self.crash = error

    def _start_calls(self, now: float) -> None:
        if now >= self._next_timeout_check:
            self._next_timeout_check = now + _TIMEOUT_CHECK_INTERVAL
            for runner in self._runners:
                runner.workers.enforce_timeout(now)
        for pool in self._pools:
            pool.read(now)
        again = self._next_timeout_check
        for runner in sorted(self._runners, key=lambda runner: _rank(runner, now)):
            again = min(again, runner.dispatch(now))
        if any(pool.just_reserved for pool in self._pools):
            self.request()  # To read the pools right after the new calls' first steps.
        elif again < self._timer_due and self._runners:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(max(again - now, 0.001), self._on_timer)
            self._timer_due = again

    def _on_timer(self) -> None:
        self._timer_due = math.inf
        self.request()


def _rank(runner: HandlerRunner, now: float) -> tuple[int, float]:
    starved = now - runner.limited_since >= _MAX_STARVATION
    return -1 if starved else PRIORITIES.index(runner.handler.priority), runner.limited_since
