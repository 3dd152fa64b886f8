"""Admission for one topic at one priority. It does no I/O, and takes the time as an argument."""

import math
from dataclasses import dataclass

from guardian.produce.throttle.bucket import Bucket
from guardian.wire.signals import Counts

LEASE = 512


@dataclass(slots=True)
class Turn:
    """A place in a lane's queue."""

    number: float
    count: int
    counted: float  # The time waited is counted up to here.


class RateLimiter:
    """Every method needs the caller's lock. Only `permits.pop()`, which is atomic, does not.

    A permit is a token taken in advance and already counted as admitted, so that most records cost no lock
    and no reading of the clock. `recall` gives back those not used.
    """

    __slots__ = (
        "admitted",
        "enforced",
        "observed",
        "permits",
        "refused",
        "waited",
        "waiting",
        "would_refuse",
    )

    def __init__(self) -> None:
        self.enforced, self.observed = Bucket(), Bucket()
        self.permits: list[None] = []
        self.admitted = self.refused = self.would_refuse = self.waiting = 0
        self.waited = 0.0

    def limit(self, enforced: float, observed: float, now: float, phase: float) -> None:
        if (enforced, observed) != (self.enforced.rate, self.observed.rate):
            self.recall()
            self.enforced.set_rate(enforced, now, phase)
            self.observed.set_rate(observed, now, phase)

    def take(self, count: int, now: float) -> bool:
        """Admit `count` records if one may pass at once. The rest are then owed."""
        if self.enforced.wait(self.enforced.spent + 1, now):
            return False
        self.charge(count, now)
        return True

    def lease(self, now: float) -> None:
        """Turn some of the tokens at hand into permits."""
        spare = min(self.enforced.tokens(now), self.observed.tokens(now), 4 * LEASE)
        if spare >= 4 and not self.permits:
            count = int(spare / 4)
            self.charge(count, now)
            self.permits += [None] * count

    def recall(self) -> None:
        unused = 0
        try:
            while True:  # One by one, since other threads may be taking them too.
                self.permits.pop()
                unused += 1
        except IndexError:
            self._refund(unused)

    def charge(self, count: int, now: float) -> None:
        """Count records as admitted, whatever the budget. A negative count gives them back."""
        if count < 0:
            self._refund(-count)
        else:
            self.enforced.tokens(now)
            self.enforced.spent += count
            self._admit(count, now)

    def join(self, count: int, now: float) -> Turn:
        turn = Turn(self.enforced.spent + 1, count, now)
        self.enforced.spent += count
        self.waiting += 1
        return turn

    def wait(self, turn: Turn, now: float) -> float:
        """Seconds until `turn` comes. At 0 its records are admitted; otherwise ask again, or `leave`."""
        self.waited += now - turn.counted
        turn.counted = now
        left = self.enforced.wait(turn.number, now)
        if not left:
            self.waiting -= 1
            self._admit(turn.count, now)
        return left

    def leave(self, turn: Turn) -> None:
        self.waiting -= 1
        if turn.number + turn.count - 1 >= self.enforced.spent - 1e-6:
            self.enforced.spent -= turn.count  # The last in line leaves no trace.
        else:
            self.enforced.earned += turn.count  # Those behind it move up.
        self.refused += turn.count

    def counts(self) -> Counts | None:
        """What happened since the last call, or None if nothing did."""
        self.recall()
        admitted = max(self.admitted, 0)  # A refund of records already reported is taken off the next ones.
        if not (admitted or self.refused or self.waited or self.waiting):
            return None
        counts = Counts(
            admitted=admitted, refused=self.refused, would_refuse=self.would_refuse, waited=self.waited
        )
        self.admitted -= admitted
        self.refused = self.would_refuse = 0
        self.waited = 0.0
        return counts

    def _admit(self, count: int, now: float) -> None:
        self.admitted += count
        within = count
        if (tokens := self.observed.tokens(now)) < count:
            within = math.floor(tokens)
        self.observed.spent += within
        self.would_refuse += count - within

    def _refund(self, count: int) -> None:
        self.admitted -= count
        self.enforced.earned += count
        self.observed.earned += count
