"""Keeps coroutines in the order of their arrival, whichever of them wakes first."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable


class Turns:
    """One line for each key, for as long as somebody is in it."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, OrderedDict[object, asyncio.Event | None]] = {}

    def join(self, key: Hashable, caller: object) -> None:
        self._lines.setdefault(key, OrderedDict())[caller] = None

    async def wait(self, key: Hashable, caller: object) -> None:
        """Return when everyone who joined before `caller` has left."""
        line = self._lines[key]
        if next(iter(line)) is not caller:
            first = line[caller] = asyncio.Event()
            await first.wait()

    def leave(self, key: Hashable, caller: object) -> None:
        line = self._lines[key]
        del line[caller]
        if not line:
            del self._lines[key]
        elif first := next(iter(line.values())):
            first.set()
