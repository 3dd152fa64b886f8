"""Gives handlers their turns, by priority.

There is one for an event loop, so that a pool's mark and the priorities also hold among several apps.
"""

import asyncio
import contextvars
import math
import time
from collections.abc import Sequence
from typing import ClassVar

from guardian.consume.backpressure.pools import PoolLimiter
from guardian.consume.processing.runner import HandlerRunner
from guardian.pools.adapters import resolve
from guardian.wire.signals import PRIORITIES

_TICK = 0.05
_LONGEST_DENIAL = 0.25  # after this long without a start, a handler goes first whatever its priority


class Dispatcher:
    _at_work: ClassVar[dict[asyncio.AbstractEventLoop, "Dispatcher"]] = {}

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()  # what workers inherit, rather than a handler's
        self._lanes: list[HandlerRunner] = []
        self._gauges: list[PoolLimiter] = []
        self._turned = asyncio.Event()
        self._woken = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._next_tick = -math.inf

    @classmethod
    def of_running_loop(cls) -> "Dispatcher":
        return cls._at_work.get(asyncio.get_running_loop()) or cls()

    def gauges(self, pools: Sequence[object]) -> list[PoolLimiter]:
        """One for each pool, however many handlers share it."""
        targets = [resolve(pool) for pool in pools]
        for pool, target in zip(pools, targets, strict=True):
            if not any(gauge.pool == target for gauge in self._gauges):
                self._gauges.append(PoolLimiter(pool, [gauge.name for gauge in self._gauges]))
        return [gauge for gauge in self._gauges if gauge.pool in targets]

    def add(self, lanes: Sequence[HandlerRunner]) -> None:
        self._at_work[self._loop] = self
        self._lanes += lanes
        self.wake()

    def remove(self, lanes: Sequence[HandlerRunner]) -> None:
        self._lanes = [lane for lane in self._lanes if lane not in lanes]
        self._gauges = [gauge for gauge in self._gauges if any(gauge in lane.gauges for lane in self._lanes)]
        if not self._lanes:
            del self._at_work[self._loop]

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._turn, context=self._context)

    async def next_turn(self) -> None:
        self._turned.clear()
        await self._turned.wait()

    def _turn(self) -> None:
        self._woken = False
        self._turned.set()
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick = now + _TICK
            for lane in self._lanes:
                lane.crew.enforce_timeout(now)
        for gauge in self._gauges:
            gauge.read(now)
        again = self._next_tick
        for lane in sorted(self._lanes, key=lambda lane: _rank(lane, now)):
            again = min(again, lane.dispatch(now))
        if any(gauge.just_reserved for gauge in self._gauges):
            self.wake()  # reads the pools right after the new handlers' first steps
        elif again < self._timer_due and self._lanes:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_due = self._loop.call_later(max(again - now, 0.001), self._ring), again

    def _ring(self) -> None:
        self._timer_due = math.inf
        self.wake()


def _rank(lane: HandlerRunner, now: float) -> tuple[int, float]:
    overdue = now - lane.denied_since >= _LONGEST_DENIAL
    return -1 if overdue else PRIORITIES.index(lane.handler.priority), lane.denied_since
