"""Simulated producer processes, each with a real `BudgetTable`."""

import math
from collections import Counter
from dataclasses import dataclass

from guardian.produce.throttle.budgets import BudgetTable
from guardian.wire.signals import Demand, DemandCounts, PriorityCredit
from tests.throttle.simulation.distributions import poisson, value_at

TOPIC = "orders"
FORGED_FROM = 40


@dataclass
class Load:
    rate: float | dict
    priority: str = "normal"
    mode: str = "enforce"  # Or "observe", or "plain" for a producer without a throttle.
    waits: bool = False  # It blocks when over the budget, and offers nothing meanwhile.
    random_arrivals: bool = False  # Records come at random times, not at a steady pace.
    forged: dict | None = None  # Counts that it reports each second, though it writes nothing.
    knows_credit: bool = True  # Release 0.1.0 does not.
    burst: tuple = (math.inf, 0)  # The time of one burst, and its number of records.


class SimulatedProducer:
    def __init__(self, load, name, random):
        self.load, self.name, self.random = load, name, random
        mode = "observe" if load.mode == "observe" else "enforce"
        self.budgets = BudgetTable(name, mode, 0.0, random.random())
        self.report_at = random.uniform(0.5, 1.5)
        self.remainder = random.random()  # The fraction of a record carried over to the next step.
        self.waiter = None
        self.admitted, self.refused, self.would_refuse = Counter(), Counter(), Counter()  # Keyed by second.

    def offer(self, now, step):
        """Offer one step's records, and return how many were admitted."""
        load, second = self.load, int(now)
        mean = value_at(load.rate, now) * step
        if load.random_arrivals:
            count = poisson(self.random, mean)
        else:
            count, self.remainder = divmod(self.remainder + mean, 1)
        count = int(count) + (load.burst[1] if abs(now - load.burst[0]) < step / 2 else 0)
        admitted = count if load.mode == "plain" or not count else self._admit(count, now)
        self.admitted[second] += admitted
        if not load.waits:
            self.refused[second] += count - admitted
        return admitted

    def receive(self, budget, now):
        unknown = {} if self.load.knows_credit else {"credit": PriorityCredit()}
        self.budgets.receive(budget.model_copy(update=unknown) if unknown else budget, now)

    def report(self, now):
        if now < self.report_at or self.load.mode == "plain":
            return []
        self.report_at = now + 1
        if self.load.forged:
            counts = {self.load.priority: DemandCounts(**self.load.forged)}
            return [Demand(version=1, topic=TOPIC, producer=self.name, seconds=1, priorities=counts)] * (
                now > FORGED_FROM
            )
        reports = self.budgets.tick(now)
        for report in reports:
            self.would_refuse[int(now)] += sum(c.would_refuse for c in report.priorities.values())
        status = self.budgets.status(TOPIC, now)
        return reports if status and not status.lost else []

    def _admit(self, count, now):
        limiter, admitted = self.budgets.limiter(TOPIC, self.load.priority, now), 0
        if self.waiter:
            if limiter.poll_waiter(self.waiter, now):
                return 0
            self.waiter, admitted = None, 1
        available = int(max(min(count - admitted, limiter.enforced.tokens(now)), 0))
        if available:
            assert limiter.try_admit(available, now)
            admitted += available
        if admitted < count:
            if self.load.waits:
                self.waiter = limiter.add_waiter(1, now)
            else:
                limiter.cancel_waiter(limiter.add_waiter(count - admitted, now))
        return admitted
