"""The control law: how fast a topic may be written, so that one group stays within its max_age.

    budget = capacity + (capacity x max_age / 4 - backlog) / (max_age / 3)

This steers the backlog to a quarter of what the group can drain in `max_age`. Consumers then never idle, and
there is room for their capacity to halve. A budget applies from when the backlog is about to pass half of
`max_age`, until it is small again and producers want clearly less than the budget. A backlog that
drains quickly by itself, as after a deploy, needs no budget however large it is.

Feedback is too slow for a large flood. So while there is no budget and capacity is known, producers hold credit:
it refills at about capacity, and is as deep as the backlog that is still affordable.
"""

from dataclasses import dataclass, replace

from guardian.control.capacity import CapacityEstimator, Load
from guardian.control.demand import MAX_RATE
from guardian.control.rules import Rule
from guardian.wire.signals import Allowance

# Fractions of max_age.
TARGET_BACKLOG = 1 / 4  # The backlog to steer to.
APPROACH_TIME = 1 / 3  # The time in which to reach it.
ENGAGE = 1 / 2  # A budget starts when a growing backlog is about to pass this,
ENGAGE_SHRINKING = 3 / 4  # or when any other has passed this.
RELEASE = 1 / 8  # It may end below this.
PROOF = 1 / 6  # A capacity that was measured under this much backlog is remembered.
CREDIT = 1 / 2  # Credit lets the backlog grow to this,
LEAST_CREDIT = 1 / 8  # and is at least this deep, so that uneven traffic passes while a backlog drains.

REACTION_TIME = 2.0  # Seconds from a change in the load until producers obey the new budget.
# No budget ends this soon after a gap in the samples, which hides both demand and backlog.
HOLD_AFTER_GAP = 10.0
RELEASE_DEMAND = 0.8  # Demand below this fraction of the budget does not need one.
# Demand below this fraction of capacity needs no budget: refusing all of it would not even halve the time to drain.
LIGHT_DEMAND = 0.5
# A group that has stopped with its capacity unknown, or has outrun it, is allowed this many times its drain rate.
UNKNOWN_CAPACITY_FACTOR = 2.0
# Under a budget, a guessed capacity is at most this many times the fastest measured drain rate.
MAX_CAPACITY_FACTOR = 1.25
OUTRUN = 1.3  # A drain rate over this many times the known capacity is no accident of sampling.
DEFAULT_FLOOR = 0.05  # The default min_rate, as a fraction of capacity.


@dataclass(frozen=True, slots=True)
class ProducerPressure:
    """What producers report, in records a second."""

    held_back: float = 0.0  # Wanted, but not admitted.
    would_refuse: float | None = None  # None where the budget is enforced.
    waiting: bool = False  # Callers wait, so `held_back` may be far too low.


@dataclass(frozen=True, slots=True)
class Decision:
    rate: float | None  # None is no budget.
    reason: str
    capacity: float = 0.0  # What the group is taking now.
    floor: float = 0.0
    credit: Allowance | None = None  # For all producers together.


class BudgetController:
    """Decides the budget for one group on one topic."""

    def __init__(self, rule: Rule, now: float) -> None:
        self._rule = rule
        self._last = Decision(None, "")
        self._capacity = 0.0  # As last measured under a budget, or the fastest drain seen since.
        self.known_capacity = rule.capacity  # Or as last measured under a backlog, or any faster drain since.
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
        decision = (self._while_stopped if group.stopped else self._while_moving)(group, pressure)
        lifted = group.stopped and group.stopped_for > self._rule.grace
        if decision.rate is None and self.known_capacity and not lifted:
            decision = self._with_credit(decision, group, self._trial_capacity(group) or self.known_capacity)
        self._last = decision
        return decision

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
        loads = [self._enforced(load) for load in self._loads(group)]
        if not loads:
            return Decision(None, "the group's capacity has not been measured")
        load = min(loads, key=self._budget)
        rate, wait = self._budget(load), load.backlog / load.capacity
        # The load of some partitions is scaled up to all of the traffic. The whole topic's omits stuck ones.
        share = 1.0 if load.partitions else 1 - group.stuck_share
        wanted = share * (group.arrival_rate + pressure.held_back)
        usually_wanted = share * (group.mean_arrival_rate + pressure.held_back)
        light = not pressure.waiting and all(usually_wanted < LIGHT_DEMAND * each.capacity for each in loads)
        reason = self._explain(load, wait)
        if self._rate is None:
            if light or not any(self._needs_budget(each, wanted) for each in loads):
                return Decision(None, reason + self._demand(usually_wanted))
        elif group.now - group.sample_gap_ended_at >= HOLD_AFTER_GAP:
            drained = wait < RELEASE * self._rule.max_age and wanted < RELEASE_DEMAND * rate
            clearly_light = light and usually_wanted < RELEASE_DEMAND * LIGHT_DEMAND * load.capacity
            if drained or (clearly_light and load.measured):
                return Decision(None, reason + self._demand(usually_wanted))
        self._capacity = load.capacity  # Not on release, which may come from offsets skipped to the end.
        return Decision(max(rate, self._floor), reason, load.capacity, self._floor)

    def _loads(self, group: CapacityEstimator) -> list[Load]:
        """The group's loads, at the best capacity there is: measured now, known from before, or guessed."""
        loads = group.loads()
        if not loads or self._rate is None:
            self._capacity = max(self._capacity, group.drain_rate)
        if self._rate is not None and group.fastest_drain_rate:
            # A guess from one commit or a few partitions is high, and must not inflate the budget.
            most = MAX_CAPACITY_FACTOR * max(group.fastest_drain_rate, 1.0)
            loads = [load if load.measured and not load.partitions else load.at_most(most) for load in loads]
        if loads and loads[0].measured:
            whole = self._enforced(loads[0])
            if not whole.partitions and whole.backlog >= PROOF * self._rule.max_age * whole.capacity:
                self.known_capacity = whole.capacity
            return loads
        if self.known_capacity:
            self.known_capacity = max(self.known_capacity, group.drain_rate)
        if self._rate is not None:
            if loads and (loads[0].partitions or not self.known_capacity):
                return loads
            return [group.whole_topic(max(self._capacity, self._trial_capacity(group), 1.0))]
        capacity = self._trial_capacity(group) or self.known_capacity
        return [group.whole_topic(capacity)] if capacity else loads

    def _trial_capacity(self, group: CapacityEstimator) -> float:
        """0, unless the group outruns its known capacity with ease, as after consumers are added."""
        known, drain_rate = self.known_capacity, group.fastest_drain_rate
        keeps_up = not group.overloaded and group.whole_topic(drain_rate).age < ENGAGE * self._rule.max_age
        outruns = known and drain_rate > OUTRUN * known and keeps_up
        return UNKNOWN_CAPACITY_FACTOR * drain_rate if outruns else 0.0

    def _enforced(self, load: Load) -> Load:
        """The load as it would be if an observed budget had been enforced."""
        return replace(load, backlog=max(load.backlog - self._would_have_refused, 0))

    def _with_credit(self, decision: Decision, group: CapacityEstimator, capacity: float) -> Decision:
        max_age, backlog = self._rule.max_age, self._enforced(group.whole_topic(capacity)).backlog
        affordable = max(CREDIT * max_age * capacity - backlog, 0.0)
        # Somewhat above capacity, so that spent credit returns even while the group is nearly busy.
        rate, depth = capacity + affordable / max_age, max(affordable, LEAST_CREDIT * max_age * capacity)
        share = max(1 - group.stuck_share, 1e-6)  # What goes to stuck partitions takes no capacity.
        credit = Allowance(rate=min(rate / share, MAX_RATE), depth=min(depth / share, MAX_RATE))
        return replace(decision, capacity=capacity, floor=self._floor, credit=credit)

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

    def _while_stopped(self, group: CapacityEstimator, pressure: ProducerPressure) -> Decision:
        rule, floor = self._rule, self._floor
        cause = f"the group has finished nothing for {group.stopped_for:.0f} s"
        if group.stopped_for > rule.grace:
            if rule.on_stall == "lift":
                return Decision(None, f"{cause}, and the rule then lifts the budget")
            return Decision(floor, f"{cause}, so only the floor is open", 0.0, floor)
        if self._rate is not None:
            rate = min(self._rate, self._last.capacity)
        else:
            rate = self.known_capacity or UNKNOWN_CAPACITY_FACTOR * self._capacity
            wanted = group.mean_arrival_rate + pressure.held_back
            backlog = group.backlog - self._would_have_refused
            if not rate or wanted < RELEASE_DEMAND * rate or backlog < ENGAGE * rule.max_age * rate:
                return Decision(None, f"{cause}, which may be a restart")
        rate = max(rate, floor)
        return Decision(
            rate, f"{cause}, and the budget stays until that has lasted {rule.grace:g} s", rate, floor
        )

    @property
    def _floor(self) -> float:
        return self._rule.min_rate or max(DEFAULT_FLOOR * self._capacity, 1.0)

    @staticmethod
    def _demand(wanted: float) -> str:
        return f"; producers want {wanted:,.0f}/s"

    def _explain(self, load: Load, wait: float) -> str:
        where = ""
        if numbers := load.partitions:
            listed = ", ".join(map(str, numbers[:8])) + (" and more" if len(numbers) > 8 else "")
            where = f" on partition{'s' * (len(numbers) > 1)} {listed}"
        return (
            f"the group can take {load.capacity:,.0f}/s and has {wait:.1f} s of backlog{where}, "
            f"against a max_age of {self._rule.max_age:g} s"
        )
