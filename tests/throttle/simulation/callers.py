"""Producing processes, each with a real gate."""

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
    mode: str = "enforce"  # Or observe, or plain for one that takes no part.
    waits: bool = False  # It blocks when over the budget, and offers nothing meanwhile.
    uneven: bool = False  # Records come at random times, and not at a steady pace.
    burst: tuple = (math.inf, 0)  # When, and how many at once.


class Caller:
    def __init__(self, source, name, random):
        self.source, self.random = source, random
        mode = "observe" if source.mode == "observe" else "enforce"
        self.gate = BudgetTable(name, mode, 0.0, random.random())
        self.tick_at = random.uniform(0.5, 1.5)
        self.owed = random.random()
        self.turn = None
        self.admitted, self.refused, self.would_refuse = Counter(), Counter(), Counter()  # By the second.

    def offer(self, now, step):
        """How many records are written."""
        source, second = self.source, int(now)
        mean = at(source.rate, now) * step
        if source.uneven:
            count = poisson(self.random, mean)
        else:
            count, self.owed = divmod(self.owed + mean, 1)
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
        lane, passed = self.gate.lane(TOPIC, self.source.priority, now), 0
        if self.turn:
            if lane.wait(self.turn, now):
                return 0
            self.turn, passed = None, 1
        at_hand = int(max(min(count - passed, lane.enforced.tokens(now)), 0))
        if at_hand:
            assert lane.take(at_hand, now)
            passed += at_hand
        if passed < count:
            if self.source.waits:
                self.turn = lane.join(1, now)
            else:
                lane.leave(lane.join(count - passed, now))
        return passed
