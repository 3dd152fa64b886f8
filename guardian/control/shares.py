"""A budget, divided by priority and then max-min fairly among producers.

A fair division is one number for each priority: the level, which no producer may pass. Those who want less
leave the rest to the others. So a budget's record is as small for a thousand producers as for one, and a
producer that has just started knows its share.
"""

from collections.abc import Mapping, Sequence

from guardian.wire.signals import PRIORITIES, Allowance, Priority, PriorityCredit, PriorityLimits

Wants = Mapping[Priority, Sequence[float]]

_MINOR_PRODUCER = 0.05  # One that wants less than this fraction of the busiest takes no depth from others.
_GROWING_AT_ONCE = 4  # The spare rate in credit is divided so that only this many times it is ever promised.


def available(budget: float, capacity: float, wanted: float, uncontrolled: float) -> float:
    """What is left of `budget` for the producers that take part."""
    if uncontrolled and uncontrolled >= capacity:
        # No refusal can keep the group within max_age. Refuse the fraction that would apply if all took part.
        return capacity * wanted / (wanted + uncontrolled)
    return max(budget - uncontrolled, 0.0)


def divide(rate: float, wants: Wants, *, floor: float, refuse_critical: bool) -> PriorityLimits:
    """`floor` stays open to the priorities that can be refused, whatever else uses up `rate`."""
    refusable = PRIORITIES if refuse_critical else PRIORITIES[1:]
    if not refuse_critical:
        rate -= sum(wants.get("critical", ()))
    left = max(rate, floor)
    levels = {}
    for priority in refusable:
        levels[priority], left = _fill(left, wants.get(priority, ()))
    return PriorityLimits.model_validate({priority: round(level, 6) for priority, level in levels.items()})


def divide_credit(
    rate: float, depth: float, wants: Wants, *, floor: float, refuse_critical: bool
) -> PriorityCredit:
    """All producers may flood at once, so each gets an equal part of `depth`."""
    everyone = [want for each in wants.values() for want in each]
    least = _MINOR_PRODUCER * max(everyone, default=0.0)
    producers = max(sum(want >= least for want in everyone), 1)
    withheld = max(rate - sum(everyone), 0.0) * max(1 - _GROWING_AT_ONCE / producers, 0.0)
    levels = divide(rate - withheld, wants, floor=floor, refuse_critical=refuse_critical)
    # A rate of 0 would empty the buckets, so a harmless burst at one priority would cut off those below it.
    trickle, each = round(floor / producers, 6), round(depth / producers, 2)
    return PriorityCredit(
        **{p: Allowance(rate=max(level, trickle), depth=each) for p, level in levels if level is not None}
    )


def _fill(rate: float, wants: Sequence[float]) -> tuple[float, float]:
    """The level, and the rate left over. If all are served, any one of them may grow into what is left."""
    want = 0.0
    for served, want in enumerate(sorted(wants)):
        if want * (len(wants) - served) >= rate:
            return rate / (len(wants) - served), 0.0
        rate -= want
    return want + rate, rate
