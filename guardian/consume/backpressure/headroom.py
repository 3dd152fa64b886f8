"""How many handlers may start without taking a pool past its high mark.

Measured use governs. But a handler that has just started does not show in it yet, so it reserves a
connection until use rises, it ends, or the reservation runs out. Reservations shorten while the pool stays
clear of the mark, since these handlers evidently need little of it, and lengthen when it is passed.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable

from guardian.pools.adapters import Usage

_HIGH_MARK = 0.9
_LOW_MARK = 0.7
_LONGEST = 0.2
_SHORTEST = 0.002
_REVIEW = 0.1


def high_mark(size: int) -> int:
    """In a pool of two or more, at least one connection is left to others."""
    return max(1, int(size * _HIGH_MARK))


class Headroom:
    def __init__(self) -> None:
        self.usage = Usage(0, None)
        self.just_reserved = False  # since the last measurement
        self._reserved: OrderedDict[Hashable, float] = OrderedDict()  # by whom -> since when
        self._lasts = _LONGEST
        self._read_at = self._reviewed = -math.inf
        self._peak = 0
        self._area = 0.0  # use, summed over time

    @property
    def room(self) -> float:
        used, size = self.usage
        return math.inf if size is None else high_mark(size) - used - len(self._reserved)

    @property
    def relaxed(self) -> bool:
        used, size = self.usage
        return size is None or used <= size * _LOW_MARK

    def reserve(self, holder: Hashable, now: float) -> None:
        self.just_reserved = True
        self._reserved[holder] = now

    def release(self, holder: Hashable) -> None:
        self._reserved.pop(holder, None)

    def measure(self, usage: Usage, now: float) -> None:
        reserved, self.just_reserved = self._reserved, False
        for _ in range(min(usage.used - self.usage.used, len(reserved))):
            reserved.popitem(last=False)
        while reserved and now - next(iter(reserved.values())) >= self._lasts:
            reserved.popitem(last=False)
        if now - self._read_at > _LONGEST:  # no work meanwhile, and so no evidence
            self._reviewed, self._peak, self._area = now, 0, 0.0
        else:
            self._area += self.usage.used * (now - self._read_at)
        self.usage, self._read_at = usage, now
        self._peak = max(self._peak, usage.used)
        if usage.size and reserved and now - self._reviewed >= max(_REVIEW, self._lasts):
            self._review(high_mark(usage.size), now)

    def _review(self, mark: int, now: float) -> None:
        if self._peak > mark:
            self._lasts = min(_LONGEST, self._lasts * 2)
        elif self._area / (now - self._reviewed) < mark / 3:
            self._lasts = max(_SHORTEST, self._lasts * 0.6)
        elif self._peak < mark:
            self._lasts = max(_SHORTEST, self._lasts * 0.85)
        self._reviewed, self._peak, self._area = now, 0, 0.0
