"""Simulated producer processes, each with a real `BudgetTable`."""

import math
from collections import Counter
from dataclasses import dataclass

from guardian.produce.throttle.budgets import BudgetTable
from tests.throttle.simulation.chance import at, poisson

TOPIC = "orders"


@dataclass
class Source:
    rate: float | dict
    priority: str = "normal"
    mode: str = "enforce"  # Or "observe", or "plain" for a producer without a throttle.
    waits: bool = False  # It blocks when over the budget, and offers nothing meanwhile.
    uneven: bool = False  # Records come at random times, not at a steady pace.
    burst: tuple = (math.inf, 0)  # The time of one burst, and its number of records.


class Caller:
    def __init__(self, source, name, random):
        self.source, self.random = source, random
        mode = "observe" if source.mode == "observe" else "enforce"
        self.gate = BudgetTable(name, mode, 0.0, random.random())
        self.tick_at = random.uniform(0.5, 1.5)
        self.remainder = random.random()  # The fraction of a record carried over to the next step.
        self.waiter = None
        self.admitted, self.refused, self.would_refuse = Counter(), Counter(), Counter()  # Keyed by second.

    def offer(self, now, step):
        """Offer one step's records, and return how many were admitted."""
        source, second = self.source, int(now)
        mean = at(source.rate, now) * step
        if source.uneven:
            count = poisson(self.random, mean)
        else:
            count, self.remainder = divmod(self.remainder + mean, 1)
        count = int(count) + (source.burst[1] if abs(now - source.burst[0]) < step / 2 else 0)
        passed = count if source.mode == "plain" or not count else self._admit(count, now)
        self.admitted[second] += passed
        if not source.waits:
            self.refused[second] += count - passed
        return passed

    def report(self, now):
        if now < self.tick_at or self.source.mode == "plain":
            return []
        self.tick_at = now + 1
        reports = self.gate.tick(now)
        for report in reports:
            self.would_refuse[int(now)] += sum(c.would_refuse for c in report.priorities.values())
        status = self.gate.status(TOPIC, now)
        return reports if status and not status.lost else []

    def _admit(self, count, now):
        limiter, passed = self.gate.limiter(TOPIC, self.source.priority, now), 0
        if self.waiter:
            if limiter.poll_waiter(self.waiter, now):
                return 0
            self.waiter, passed = None, 1
        available = int(max(min(count - passed, limiter.enforced.tokens(now)), 0))
        if available:
            assert limiter.try_admit(available, now)
            passed += available
        if passed < count:
            if self.source.waits:
                self.waiter = limiter.add_waiter(1, now)
            else:
                limiter.cancel_waiter(limiter.add_waiter(count - passed, now))
        return passed
