"""How fast a topic may be written, for the sake of one group.

    budget = capacity + (capacity x max_age / 4 - backlog) / (max_age / 3)

This steers the backlog to a quarter of what `max_age` affords: enough that consumers never idle, with room
for their capacity to halve. It applies from when the backlog is about to pass half of `max_age`, until it is
small again and producers want clearly less than the budget.
"""

from dataclasses import dataclass, replace

from guardian.control.capacity import CapacityEstimator, Load
from guardian.control.rules import Rule

TARGET = 1 / 4  # These five are fractions of max_age.
APPROACH = 1 / 3
ENGAGE = 1 / 2
ENGAGE_SHRINKING = 3 / 4
RELEASE = 1 / 8
REACTION = 2.0  # Seconds from a change in the load to producers obeying the answer.
SETTLE = 10.0  # Seconds without a release after a gap in the samples, which hides both demand and backlog.
SPARE = 0.8  # Demand below this part of the budget does not need one.
UNPROVEN = 1.25  # Under a budget, capacity may be taken as this many times what was seen.
FLOOR = 0.05


@dataclass(frozen=True, slots=True)
class Pressure:
    """What producers report, in records a second."""

    held_back: float = 0.0
    would_refuse: float | None = None  # None where the budget is enforced.


@dataclass(frozen=True, slots=True)
class Decision:
    rate: float | None  # None is no budget.
    reason: str
    capacity: float = 0.0  # What the group is taking now.
    floor: float = 0.0


class Law:
    def __init__(self, rule: Rule, now: float) -> None:
        self._rule = rule
        self._last = Decision(None, "")
        self._capacity = 0.0  # As last proved under a budget, or the fastest drain seen since.
        self._spared = 0.0  # The part of the backlog that an observed budget would have refused.
        self._at = now

    def decide(self, group: CapacityEstimator, pressure: Pressure) -> Decision:
        # An observed budget holds nothing back. Going by the real backlog, it would sink to the floor.
        if pressure.would_refuse is None:
            self._spared = 0.0
        else:
            self._spared = min(self._spared + pressure.would_refuse * (group.now - self._at), group.backlog)
        self._at = group.now
        if group.partly_unread and (held := self.hold()):
            return held
        self._last = self._stopped(group) if group.stopped else self._moving(group, pressure)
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

    def _moving(self, group: CapacityEstimator, pressure: Pressure) -> Decision:
        loads = group.loads()
        if not loads or self._rate is None:
            self._capacity = max(self._capacity, group.drain)
        if not loads and self._rate is not None:
            loads = [group.whole(max(self._capacity, 1.0))]
        elif self._rate is not None:
            # A guess from one commit or a few partitions is generous, and must not open a topic under overload.
            loads = [load.at_most(UNPROVEN * max(group.fastest_drain, 1.0)) for load in loads]
        if self._spared:
            loads = [replace(load, backlog=max(load.backlog - self._spared, 0)) for load in loads]
        wanted = group.arrival + pressure.held_back
        if self._rate is None and not any(self._threatens(load, wanted) for load in loads):
            return Decision(None, "the group is not about to fall behind")

        load = min(loads, key=self._budget)
        rate, wait = self._budget(load), load.backlog / load.capacity
        if (
            self._rate is not None
            and wait < RELEASE * self._rule.max_age
            and group.now - group.unread_at >= SETTLE
        ):
            stuck = group.stuck_share
            # The load of some partitions is scaled up to all of the traffic. The whole leaves out stuck ones.
            if wanted * (1 if load.partitions else 1 - stuck) < SPARE * rate:
                return Decision(None, "the group has caught up" + ", but for what is stuck" * (stuck > 0))
        self._capacity = load.capacity  # Not on release, which may come from offsets skipped to the end.
        return Decision(max(rate, self._floor), self._explain(load, wait), load.capacity, self._floor)

    def _threatens(self, load: Load, arrival: float) -> bool:
        max_age = self._rule.max_age * load.leeway
        growth = arrival - load.capacity
        if growth > 0:
            return load.backlog + growth * REACTION > ENGAGE * max_age * load.capacity
        return load.backlog > ENGAGE_SHRINKING * max_age * load.capacity and load.age > RELEASE * max_age

    def _budget(self, load: Load) -> float:
        max_age = self._rule.max_age * load.leeway
        rate = load.capacity + (load.capacity * max_age * TARGET - load.backlog) / (max_age * APPROACH)
        return max(rate, 0.0)

    def _stopped(self, group: CapacityEstimator) -> Decision:
        rule, floor = self._rule, self._floor
        silence = f"the group has finished nothing for {group.stopped_for:.0f} s"
        if group.stopped_for > rule.grace:
            if rule.on_stall == "lift":
                return Decision(None, f"{silence}, and the rule then lifts the budget")
            return Decision(floor, f"{silence}, so only the floor is open", 0.0, floor)
        affordable = ENGAGE * rule.max_age * self._capacity
        if not self._capacity or (self._rate is None and group.backlog - self._spared < affordable):
            return Decision(None, f"{silence}, which may be a restart")
        rate = max(min(self._rate or self._capacity, self._capacity), floor)
        reason = f"{silence}; its last known capacity counts for {rule.grace:g} s"
        return Decision(rate, reason, self._capacity, floor)

    @property
    def _floor(self) -> float:
        return self._rule.min_rate or max(FLOOR * self._capacity, 1.0)

    def _explain(self, load: Load, wait: float) -> str:
        where = ""
        if names := load.partitions:
            listed = ", ".join(map(str, names[:8])) + (" and more" if len(names) > 8 else "")
            where = f" on partition{'s' * (len(names) > 1)} {listed}"
        return (
            f"the group can take {load.capacity:,.0f}/s and has {wait:.1f} s of backlog{where}, "
            f"against a max_age of {self._rule.max_age:g} s"
        )
