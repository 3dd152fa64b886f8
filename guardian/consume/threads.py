"""Runs blocking calls for an event loop.

These are daemon threads, unlike an executor's, so that a call which never returns cannot keep the process
from exiting.
"""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
_Outcome = tuple[Any, BaseException | None]
_Call = tuple["asyncio.Future[_Outcome]", contextvars.Context, Callable[..., Any], tuple[Any, ...]]


class Threads:
    def __init__(self, limit: int, name: str, at_exit: Callable[[], None] = lambda: None) -> None:
        """Threads start as they are needed. Each calls `at_exit` last."""
        self._limit = limit
        self._name = name
        self._at_exit = at_exit
        self._loop = asyncio.get_running_loop()
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._done: deque[tuple[asyncio.Future[_Outcome], _Outcome]] = deque()
        self._woken = False
        self._threads = self._busy = 0

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        self._busy += 1
        if self._threads < min(self._busy, self._limit):
            self._threads += 1
            threading.Thread(target=self._serve, name=f"{self._name}-{self._threads}", daemon=True).start()
        future: asyncio.Future[_Outcome] = self._loop.create_future()
        self._calls.put((future, contextvars.copy_context(), function, arguments))
        result: Result
        result, error = await future
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        for _ in range(self._threads):
            self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            future, context, function, arguments = call
            try:
                self._done.append((future, (context.run(function, *arguments), None)))
            except BaseException as error:
                self._done.append((future, (None, error)))
            del call, future, context, arguments
            if not self._woken:  # one wake-up serves all the calls that end before the loop gets to it
                self._woken = True
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._deliver)
        self._at_exit()

    def _deliver(self) -> None:
        self._woken = False
        while self._done:
            future, outcome = self._done.popleft()
            self._busy -= 1
            if not future.done():
                future.set_result(outcome)
