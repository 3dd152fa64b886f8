"""Lets coroutines proceed in the order of their calls, whichever of them wakes first."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable


class CallOrder:
    """One FIFO queue of callers for each key. An empty queue is deleted."""

    def __init__(self) -> None:
        self._queues: dict[Hashable, OrderedDict[object, asyncio.Event | None]] = {}

    def join(self, key: Hashable, caller: object) -> None:
        self._queues.setdefault(key, OrderedDict())[caller] = None

    async def wait(self, key: Hashable, caller: object) -> None:
        """Return when every caller that joined before `caller` has left."""
        queue = self._queues[key]
        if next(iter(queue)) is not caller:
            at_front = queue[caller] = asyncio.Event()
            await at_front.wait()

    def leave(self, key: Hashable, caller: object) -> None:
        queue = self._queues[key]
        del queue[caller]
        if not queue:
            del self._queues[key]
        elif at_front := next(iter(queue.values())):
            at_front.set()
