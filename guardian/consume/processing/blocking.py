"""Keeps commits, rebalances and stops going when an async handler blocks the event loop.

The loop runs every ready worker before anything else, so sixteen calls that block for a second would hold it for
sixteen. After one has blocked, all calls therefore wait a moment before their next step.
"""

import asyncio

from guardian.consume import log
from guardian.logs import RateLimitedLog

MAX_STEP = 0.1  # A call that runs for longer without an await has blocked the loop.
_WARN_FROM = 0.5
_REST_SHARE = 0.05
_MAX_REST = 0.15


class BlockingGuard:
    def __init__(self) -> None:
        self.resting = False
        self._rested = asyncio.Event()
        self._log = RateLimitedLog(log, interval=60)

    def blocked(self, handler: str, seconds: float) -> None:
        if seconds >= _WARN_FROM:
            advice = "await the slow work, or declare the handler with a plain `def` to run it on threads"
            self._log(f"{handler} blocked the event loop for {seconds:.1f} s; {advice}", kind=handler)
        self.resting = True
        self._rested.clear()
        # From the next iteration, since the loop's own clock may not have moved during this one.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_later, min(_MAX_REST, seconds * _REST_SHARE), self._resume)

    def _resume(self) -> None:
        self.resting = False
        self._rested.set()

    async def wait(self) -> None:
        while self.resting:
            await self._rested.wait()
