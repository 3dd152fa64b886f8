"""How the middleware tells a producer that the current request is already admitted."""

from collections.abc import Iterable
from contextvars import ContextVar
from threading import Lock

from guardian.produce.throttle.throttle import Priority, Throttle


class Reservation:
    """One record paid for on each of some topics. Further records there are counted, but never refused."""

    def __init__(self, throttle: Throttle, priority: Priority, topics: Iterable[str] = ()) -> None:
        self._throttle = throttle
        self._priority = priority
        self._paid = dict.fromkeys(topics, 1)
        self._lock = Lock()  # an endpoint may hand its context to other threads

    def cover(self, topic: str, count: int) -> bool:
        """Account for `count` records, or give them back if negative. False if the ticket is not for them."""
        with self._lock:
            paid = self._paid.get(topic)
            if paid is None:
                return False
            self._paid[topic] = max(paid - count, 0)
        if count > paid:
            self._throttle.charge(topic, self._priority, count - paid)
        return True

    def end(self, *, refund: bool) -> None:
        """A task that outlives its request keeps the context, so the ticket itself must stop being valid."""
        with self._lock:
            unused, self._paid = self._paid, {}
        for topic, count in unused.items():
            if refund and count:
                self._throttle.charge(topic, self._priority, -count)


current: ContextVar[Reservation | None] = ContextVar("guardian_ticket", default=None)


def refund(throttle: Throttle, topic: str, priority: Priority, count: int) -> None:
    """Give back what was paid, by ticket or to the throttle, for records that were not queued after all."""
    ticket = current.get()
    if ticket is None or not ticket.cover(topic, -count):
        throttle.charge(topic, priority, -count)
