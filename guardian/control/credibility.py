"""Cuts reported demand down to what the limits and the log bear out.

Whoever may write to the demand topic can report any demand for any topic. A report does not prove who wrote
a record, so this corrects the totals, in the order that leaves most to the producers that do write.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from math import inf

from guardian.control.demand import NOISE, REPORTS_AVERAGED, ProducerDemand
from guardian.wire.signals import PRIORITIES, Budget, Priority

_SECONDS_KEPT = 6  # Reports describe about this many seconds of the past.
_TOLERANCE = 2.0  # A producer that is held back writes within this factor of its limit.
_SLACK = 0.5  # Records a second. A producer with a tiny limit may write none for several reports.


class RecentLimits:
    """The rates that each producer of one topic has lately been allowed."""

    def __init__(self) -> None:
        self._rates: deque[dict[Priority, float]] = deque(maxlen=_SECONDS_KEPT)

    @property
    def announced(self) -> bool:
        """Whether producers have had time to report: they do so only for a topic that has a budget."""
        return len(self._rates) > REPORTS_AVERAGED

    def observe(self, budgets: Sequence[Budget]) -> None:
        """Call about once a second, with the topic's budgets."""
        if budgets:
            self._rates.append({priority: min(_rates(budgets, priority)) for priority in PRIORITIES})

    def without_false_refusals(self, demands: Sequence[ProducerDemand]) -> list[ProducerDemand]:
        """A producer that leaves most of its limit unused needs no more than it writes."""
        lowest = {p: min((rates[p] for rates in self._rates), default=0.0) for p in PRIORITIES}
        return [
            demand
            if _TOLERANCE * (demand.admitted + _SLACK) >= lowest[demand.priority]
            else demand._replace(refused=0.0, waited=0.0)
            for demand in demands
        ]

    def within_log(self, demands: Sequence[ProducerDemand], written: float) -> list[ProducerDemand]:
        """Take away what producers claim to have admitted beyond `written` records a second."""
        excess = sum(demand.admitted for demand in demands) - written
        if excess <= NOISE * written + 1:
            return list(demands)
        highest = {p: max((rates[p] for rates in self._rates), default=inf) for p in PRIORITIES}

        def trust(demand: ProducerDemand) -> tuple[bool, int, float]:
            obeys = demand.admitted <= _TOLERANCE * highest[demand.priority] + _SLACK
            return obeys, PRIORITIES.index(demand.priority), demand.admitted

        credible = []
        for demand in sorted(demands, key=trust):
            if excess <= 0:
                credible.append(demand)
            elif (kept := demand.admitted - excess) > 0:
                would_refuse = min(demand.would_refuse, kept)
                credible.append(
                    demand._replace(admitted=kept, refused=0.0, would_refuse=would_refuse, waited=0.0)
                )
            excess -= demand.admitted
        return credible


def _rates(budgets: Sequence[Budget], priority: Priority) -> Iterable[float]:
    yield inf
    for budget in budgets:
        if (limit := getattr(budget.limits, priority)) is not None:
            yield limit
        if credit := getattr(budget.credit, priority):
            yield credit.rate
