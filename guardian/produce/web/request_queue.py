"""A limit on concurrent requests, with a bounded queue in front of it. It does no waiting itself."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from guardian.wire.signals import PRIORITIES, Priority


@dataclass(eq=False)
class QueueEntry:
    priority: Priority
    wake: Callable[[], object]  # Called when a queued entry starts running or is displaced.
    state: Literal["queued", "running", "out"] = "out"


class RequestQueue:
    """Serves by priority, then by arrival. When full, a new entry displaces the newest of a lower priority.

    Invariant: an entry is queued only while `concurrency` entries are running.
    """

    def __init__(self, concurrency: int, max_length: int) -> None:
        self._free_slots = concurrency
        self._max_length = max_length
        self._queues: dict[Priority, dict[QueueEntry, None]] = {priority: {} for priority in PRIORITIES}
        self._lock = threading.Lock()

    def enter(self, entry: QueueEntry) -> None:
        """The entry's state stays "out" if there is no room for it."""
        with self._lock:
            if self._free_slots:
                self._free_slots -= 1
                entry.state = "running"
            elif sum(map(len, self._queues.values())) < self._max_length or self._displace(entry.priority):
                self._queues[entry.priority][entry] = None
                entry.state = "queued"

    def leave(self, entry: QueueEntry) -> None:
        """Remove an entry in any state. If it was running, start the next one."""
        with self._lock:
            if entry.state == "queued":
                del self._queues[entry.priority][entry]
            elif entry.state == "running":
                if queue := next(filter(None, self._queues.values()), None):
                    self._dequeue(next(iter(queue)), "running")
                else:
                    self._free_slots += 1
            entry.state = "out"

    def _displace(self, priority: Priority) -> bool:
        for lower in reversed(PRIORITIES[PRIORITIES.index(priority) + 1 :]):
            if queue := self._queues[lower]:
                self._dequeue(next(reversed(queue)), "out")
                return True
        return False

    def _dequeue(self, entry: QueueEntry, state: Literal["running", "out"]) -> None:
        del self._queues[entry.priority][entry]
        entry.state = state
        entry.wake()
