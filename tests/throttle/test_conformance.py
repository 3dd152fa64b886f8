"""The Python producer passes the cases in clients/conformance."""

from contextlib import suppress

import pytest

from guardian.produce.throttle.budgets import BudgetTable
from guardian.wire.signals import Budget, UnreadableSignal
from tests.throttle.conformance import CASES, check


class PythonClient:
    def __init__(self, mode):
        self.table = BudgetTable("producer", mode, now=0, jitter=0)

    def receive(self, now, record):
        with suppress(UnreadableSignal):
            self.table.receive(Budget.decode(record), now)

    def offer(self, now, topic, priority, count):
        limiter, admitted = self.table.limiter(topic, priority, now), 0
        for _ in range(count):
            if limiter.try_admit(1, now):
                admitted += 1
            else:
                limiter.cancel_waiter(limiter.add_waiter(1, now))
        return admitted

    def tick(self, now):
        reports = [(demand, self.table.status(demand.topic, now)) for demand in self.table.tick(now)]
        return [demand.encode() for demand, status in reports if status and not status.lost]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    check(CASES[name], PythonClient(CASES[name].get("mode", "enforce")))
