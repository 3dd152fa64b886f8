"""A limit on concurrent requests, with a bounded queue before it. It does no waiting itself."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from guardian.produce.throttle.throttle import Priority

_ORDER: tuple[Priority, ...] = ("critical", "normal", "low")


@dataclass(eq=False)
class Place:
    priority: Priority
    wake: Callable[[], object]  # called when the place stops being queued through another's doing
    state: Literal["queued", "running", "out"] = "out"


class RequestQueue:
    """Serves by priority, then by arrival. When full, a newcomer displaces the newest of a lower priority.

    Invariant: a place is queued only while `concurrency` places are running.
    """

    def __init__(self, concurrency: int, length: int) -> None:
        self._free = concurrency
        self._length = length
        self._queues: dict[Priority, dict[Place, None]] = {priority: {} for priority in _ORDER}
        self._lock = threading.Lock()

    def enter(self, place: Place) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                place.state = "running"
            elif sum(map(len, self._queues.values())) < self._length or self._displace(place.priority):
                self._queues[place.priority][place] = None
                place.state = "queued"

    def leave(self, place: Place) -> None:
        """Give up a place, in whatever state it is by now."""
        with self._lock:
            if place.state == "queued":
                del self._queues[place.priority][place]
            elif place.state == "running":
                if queue := next(filter(None, self._queues.values()), None):
                    self._move(next(iter(queue)), "running")
                else:
                    self._free += 1
            place.state = "out"

    def _displace(self, priority: Priority) -> bool:
        for lower in reversed(_ORDER[_ORDER.index(priority) + 1 :]):
            if queue := self._queues[lower]:
                self._move(next(reversed(queue)), "out")
                return True
        return False

    def _move(self, place: Place, state: Literal["running", "out"]) -> None:
        del self._queues[place.priority][place]
        place.state = state
        place.wake()
