"""How the middleware tells a producer that the current request is already admitted."""

from collections.abc import Iterable
from contextvars import ContextVar
from threading import Lock

from guardian.produce.throttle.throttle import Priority, Throttle


class Reservation:
    """Budget taken in advance for one request: one record on each of `topics`.

    Further records on those topics are charged to the throttle, but never refused.
    """

    def __init__(self, throttle: Throttle, priority: Priority, topics: Iterable[str]) -> None:
        self._throttle = throttle
        self._priority = priority
        self._remaining = dict.fromkeys(topics, 1)
        self._lock = Lock()  # An endpoint may pass its context to other threads.

    def spend(self, topic: str, count: int) -> bool:
        """Account for `count` records, or refund them if it is negative. False if `topic` is not reserved."""
        with self._lock:
            remaining = self._remaining.get(topic)
            if remaining is None:
                return False
            self._remaining[topic] = max(remaining - count, 0)
        if count > remaining:
            self._throttle.charge(topic, self._priority, count - remaining)
        return True

    def end(self, *, refund: bool) -> None:
        """Invalidate the reservation. Resetting `current` is not enough: tasks keep a copy of the context."""
        with self._lock:
            unused, self._remaining = self._remaining, {}
        for topic, count in unused.items():
            if refund and count:
                self._throttle.charge(topic, self._priority, -count)


current: ContextVar[Reservation | None] = ContextVar("guardian_reservation", default=None)


def refund(throttle: Throttle, topic: str, priority: Priority, count: int) -> None:
    """Refund records that were admitted but not queued: to the current reservation, or else to the throttle."""
    reservation = current.get()
    if reservation is None or not reservation.spend(topic, -count):
        throttle.charge(topic, priority, -count)
