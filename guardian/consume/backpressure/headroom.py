"""How many calls may start without taking a pool past its high mark.

The pool's measured use decides. But a call that has just started does not show in it yet, so the call reserves
a connection until use rises, the call ends, or the reservation expires. Reservations get shorter while the pool
stays well below the mark, since these calls evidently need little of it, and longer when the mark is passed.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable

from guardian.pools.adapters import PoolUsage

_HIGH_MARK = 0.9
_LOW_MARK = 0.7
_MAX_RESERVATION = 0.2
_MIN_RESERVATION = 0.002
_ADJUST_INTERVAL = 0.1


def high_mark(size: int) -> int:
    """In a pool of two or more, at least one connection is left to others."""
    return max(1, int(size * _HIGH_MARK))


class Headroom:
    def __init__(self) -> None:
        self.usage = PoolUsage(0, None)
        self.just_reserved = False  # Since the last measurement.
        self._reserved: OrderedDict[Hashable, float] = OrderedDict()  # Since when each holder has one.
        self._duration = _MAX_RESERVATION
        self._read_at = self._adjusted_at = -math.inf
        self._peak = 0
        self._area = 0.0  # Use, integrated over time.

    @property
    def room(self) -> float:
        used, size = self.usage
        return math.inf if size is None else high_mark(size) - used - len(self._reserved)

    @property
    def at_low_mark(self) -> bool:
        used, size = self.usage
        return size is None or used <= size * _LOW_MARK

    def reserve(self, holder: Hashable, now: float) -> None:
        self.just_reserved = True
        self._reserved[holder] = now

    def release(self, holder: Hashable) -> None:
        self._reserved.pop(holder, None)

    def measure(self, usage: PoolUsage, now: float) -> None:
        reserved, self.just_reserved = self._reserved, False
        for _ in range(min(usage.used - self.usage.used, len(reserved))):
            reserved.popitem(last=False)
        while reserved and now - next(iter(reserved.values())) >= self._duration:
            reserved.popitem(last=False)
        if now - self._read_at > _MAX_RESERVATION:  # It was idle, so start a new period.
            self._adjusted_at, self._peak, self._area = now, 0, 0.0
        else:
            self._area += self.usage.used * (now - self._read_at)
        self.usage, self._read_at = usage, now
        self._peak = max(self._peak, usage.used)
        if usage.size and reserved and now - self._adjusted_at >= max(_ADJUST_INTERVAL, self._duration):
            self._adjust(high_mark(usage.size), now)

    def _adjust(self, mark: int, now: float) -> None:
        if self._peak > mark:
            self._duration = min(_MAX_RESERVATION, self._duration * 2)
        elif self._area / (now - self._adjusted_at) < mark / 3:
            self._duration = max(_MIN_RESERVATION, self._duration * 0.6)
        elif self._peak < mark:
            self._duration = max(_MIN_RESERVATION, self._duration * 0.85)
        self._adjusted_at, self._peak, self._area = now, 0, 0.0
