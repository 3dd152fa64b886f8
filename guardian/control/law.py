"""The control law: how fast a topic may be written, so that one group stays within its max_age.

    budget = capacity + (capacity x max_age / 4 - backlog) / (max_age / 3)

This steers the backlog to a quarter of what the group can drain in `max_age`. Consumers then never idle, and
there is room for their capacity to halve. A budget applies from when the backlog is about to pass half of
`max_age`, until it is small again and producers want clearly less than the budget.
"""

from dataclasses import dataclass, replace

from guardian.control.capacity import CapacityEstimator, Load
from guardian.control.rules import Rule

# Fractions of max_age.
TARGET_BACKLOG = 1 / 4  # The backlog to steer to.
APPROACH_TIME = 1 / 3  # The time in which to reach it.
ENGAGE = 1 / 2  # A budget starts when a growing backlog is about to pass this,
ENGAGE_SHRINKING = 3 / 4  # or when any other has passed this.
RELEASE = 1 / 8  # It may end below this.

REACTION_TIME = 2.0  # Seconds from a change in the load until producers obey the new budget.
# No budget ends this soon after a gap in the samples, which hides both demand and backlog.
HOLD_AFTER_GAP = 10.0
RELEASE_DEMAND = 0.8  # Demand below this fraction of the budget does not need one.
# Under a budget, capacity is at most this many times the fastest measured drain rate.
MAX_CAPACITY_FACTOR = 1.25
DEFAULT_FLOOR = 0.05  # The default min_rate, as a fraction of capacity.


@dataclass(frozen=True, slots=True)
class ProducerPressure:
    """What producers report, in records a second."""

    held_back: float = 0.0  # Wanted, but not admitted.
    would_refuse: float | None = None  # None where the budget is enforced.


@dataclass(frozen=True, slots=True)
class Decision:
    rate: float | None  # None is no budget.
    reason: str
    capacity: float = 0.0  # What the group is taking now.
    floor: float = 0.0


class BudgetController:
    """Decides the budget for one group on one topic."""

    def __init__(self, rule: Rule, now: float) -> None:
        self._rule = rule
        self._last = Decision(None, "")
        self._capacity = 0.0  # As last measured under a budget, or the fastest drain seen since.
        self._would_have_refused = 0.0  # The part of the backlog that an observed budget would have refused.
        self._decided_at = now

    def decide(self, group: CapacityEstimator, pressure: ProducerPressure) -> Decision:
        # In observe mode nothing is refused, so a budget based on the real backlog would sink to the floor.
        if pressure.would_refuse is None:
            self._would_have_refused = 0.0
        else:
            more = pressure.would_refuse * (group.now - self._decided_at)
            self._would_have_refused = min(self._would_have_refused + more, group.backlog)
        self._decided_at = group.now
        if group.partly_unreadable and (held := self.hold()):
            return held
        self._last = self._while_stopped(group) if group.stopped else self._while_moving(group, pressure)
        return self._last

    def hold(self) -> Decision | None:
        """While the group cannot be read, a budget in force stays, at a rate that adds nothing to the backlog."""
        last = self._last
        if last.rate is None:
            return None
        reason = "the group cannot be read for now, so its last budget stays"
        return replace(last, rate=max(min(last.rate, last.capacity), last.floor), reason=reason)

    @property
    def _rate(self) -> float | None:
        return self._last.rate

    def _while_moving(self, group: CapacityEstimator, pressure: ProducerPressure) -> Decision:
        loads = group.loads()
        if not loads or self._rate is None:
            self._capacity = max(self._capacity, group.drain_rate)
        if not loads and self._rate is not None:
            loads = [group.whole_topic(max(self._capacity, 1.0))]
        elif self._rate is not None and group.fastest_drain_rate:
            # A guess from one commit or a few partitions is high, and must not inflate the budget.
            loads = [load.at_most(MAX_CAPACITY_FACTOR * max(group.fastest_drain_rate, 1.0)) for load in loads]
        if self._would_have_refused:
            loads = [replace(load, backlog=max(load.backlog - self._would_have_refused, 0)) for load in loads]
        wanted = group.arrival_rate + pressure.held_back
        if self._rate is None and not any(self._needs_budget(load, wanted) for load in loads):
            return Decision(None, "the group is not about to fall behind")

        load = min(loads, key=self._budget)
        rate, wait = self._budget(load), load.backlog / load.capacity
        if (
            self._rate is not None
            and wait < RELEASE * self._rule.max_age
            and group.now - group.sample_gap_ended_at >= HOLD_AFTER_GAP
        ):
            stuck = group.stuck_share
            # The load of some partitions is scaled up to all of the traffic. The whole topic's omits stuck ones.
            if wanted * (1 if load.partitions else 1 - stuck) < RELEASE_DEMAND * rate:
                exception = ", except on stuck partitions" if stuck else ""
                return Decision(None, f"the group has caught up{exception}")
        self._capacity = load.capacity  # Not on release, which may come from offsets skipped to the end.
        return Decision(max(rate, self._floor), self._explain(load, wait), load.capacity, self._floor)

    def _needs_budget(self, load: Load, arrival_rate: float) -> bool:
        """Whether the load calls for a budget to start."""
        max_age = self._rule.max_age * load.max_age_factor
        growth = arrival_rate - load.capacity
        if growth > 0:
            return load.backlog + growth * REACTION_TIME > ENGAGE * max_age * load.capacity
        return load.backlog > ENGAGE_SHRINKING * max_age * load.capacity and load.age > RELEASE * max_age

    def _budget(self, load: Load) -> float:
        max_age = self._rule.max_age * load.max_age_factor
        target = load.capacity * max_age * TARGET_BACKLOG
        rate = load.capacity + (target - load.backlog) / (max_age * APPROACH_TIME)
        return max(rate, 0.0)

    def _while_stopped(self, group: CapacityEstimator) -> Decision:
        rule, floor = self._rule, self._floor
        cause = f"the group has finished nothing for {group.stopped_for:.0f} s"
        if group.stopped_for > rule.grace:
            if rule.on_stall == "lift":
                return Decision(None, f"{cause}, and the rule then lifts the budget")
            return Decision(floor, f"{cause}, so only the floor is open", 0.0, floor)
        allowed_backlog = ENGAGE * rule.max_age * self._capacity
        if not self._capacity or (
            self._rate is None and group.backlog - self._would_have_refused < allowed_backlog
        ):
            return Decision(None, f"{cause}, which may be a restart")
        rate = max(min(self._rate or self._capacity, self._capacity), floor)
        reason = f"{cause}; its last known capacity counts for {rule.grace:g} s"
        return Decision(rate, reason, self._capacity, floor)

    @property
    def _floor(self) -> float:
        return self._rule.min_rate or max(DEFAULT_FLOOR * self._capacity, 1.0)

    def _explain(self, load: Load, wait: float) -> str:
        where = ""
        if numbers := load.partitions:
            listed = ", ".join(map(str, numbers[:8])) + (" and more" if len(numbers) > 8 else "")
            where = f" on partition{'s' * (len(numbers) > 1)} {listed}"
        return (
            f"the group can take {load.capacity:,.0f}/s and has {wait:.1f} s of backlog{where}, "
            f"against a max_age of {self._rule.max_age:g} s"
        )
