"""Joins threads to an event loop: blocking calls go out to threads, and results come back in batches."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_Outcome = tuple[Any, BaseException | None]
_Call = tuple["asyncio.Future[_Outcome]", contextvars.Context, Callable[..., Any], tuple[Any, ...]]


class LoopQueue(Generic[Item]):
    """Any thread puts items in, and `deliver` gets each on the loop. Items that gather share one wake-up."""

    def __init__(self, loop: asyncio.AbstractEventLoop, deliver: Callable[[Item], None]) -> None:
        self.loop = loop
        self._deliver = deliver
        self._items: deque[Item] = deque()
        self._scheduled = False

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item) -> None:
        self._items.append(item)
        if not self._scheduled:
            self._scheduled = True
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self.loop.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        self._scheduled = False
        while self._items:
            self._deliver(self._items.popleft())


class ThreadPool:
    """Unlike an executor's, these are daemon threads: a call that never returns cannot prevent an exit."""

    def __init__(self, limit: int, name: str, at_exit: Callable[[], None] = lambda: None) -> None:
        """Threads start as they are needed. Each calls `at_exit` last."""
        self._limit = limit
        self._name = name
        self._at_exit = at_exit
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._results = LoopQueue(asyncio.get_running_loop(), self._resolve)
        self._threads = self._busy = 0
        self.closed = False

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run the function in a copy of the caller's context."""
        self._busy += 1
        if self._threads < min(self._busy, self._limit):
            self._threads += 1
            threading.Thread(target=self._serve, name=f"{self._name}-{self._threads}", daemon=True).start()
        future: asyncio.Future[_Outcome] = self._results.loop.create_future()
        self._calls.put((future, contextvars.copy_context(), function, arguments))
        result: Result
        result, error = await future
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        self.closed = True
        for _ in range(self._threads):
            self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            future, context, function, arguments = call
            try:
                self._results.put((future, (context.run(function, *arguments), None)))
            except BaseException as error:
                self._results.put((future, (None, error)))
            del call, future, context, arguments  # An idle thread must not keep its last record in memory.
        self._at_exit()

    def _resolve(self, finished: tuple["asyncio.Future[_Outcome]", _Outcome]) -> None:
        future, outcome = finished
        self._busy -= 1
        if not future.done():
            future.set_result(outcome)
