"""Spaces a handler's calls evenly, by `rate` and by this member's share of `group_rate`."""

import math

from guardian.consume.handler import Handler

_SLACK = 0.005  # How late a timer may fire without lowering the rate.


class CallRate:
    def __init__(self, handler: Handler) -> None:
        self._group_rate = handler.group_rate
        self._own_rate = handler.rate or math.inf
        self.limit = self._own_rate  # Calls a second, now.
        self.limited = bool(handler.rate or handler.group_rate)
        self.next_call = -math.inf
        self.group_partitions = 0  # In all of the handler's topics. With no group, `group_rate` is left out.

    def own(self, partitions: int) -> None:
        """Take the share of so many partitions. That also moves the next call."""
        if self._group_rate and self.group_partitions and partitions:
            limit = min(
                self._own_rate, self._group_rate * partitions / max(partitions, self.group_partitions)
            )
            self.next_call += 1 / limit - 1 / self.limit
            self.limit = limit

    def started(self, now: float) -> None:
        self.next_call = max(self.next_call, now - _SLACK) + 1 / self.limit
