"""Samples, demand and overrides go in; the budgets to publish come out. No I/O; the time is an argument."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from guardian.control import shares
from guardian.control.capacity import FORGET_AFTER, CapacityEstimator
from guardian.control.demand import DemandReports, ProducerDemand, UncontrolledRate
from guardian.control.law import BudgetController, Decision, ProducerPressure
from guardian.control.rules import Rule
from guardian.patterns import is_pattern
from guardian.watch.sample import Sample
from guardian.wire.signals import TTL, Budget, Override, Priority, PriorityLimits

PERIOD = 0.25  # Between samples.
PUBLISH_INTERVAL = 0.9  # All budgets are published at the first sample after this long.
URGENT_DROP = 0.7  # A budget that falls below this fraction of the published one is published at once.
WARM_UP = 3.0  # For this long, a new watcher does not lift a budget that the previous one may have set.
# If all reports stop, the last demand counts for this long: the demand topic's broker may be down.
DEMAND_MEMORY = 20.0
MAX_PAIRS = 1000  # Of group and topic.
MAX_OVERRIDES = 1000


@dataclass(slots=True)
class _ProtectedPair:
    rule: Rule
    estimator: CapacityEstimator
    budget_controller: BudgetController
    started: float
    published: float | None = None


@dataclass(slots=True)
class _TopicDemand:
    uncontrolled: UncontrolledRate = field(default_factory=UncontrolledRate)
    demands: list[ProducerDemand] = field(default_factory=list)
    pressure: ProducerPressure = field(default_factory=ProducerPressure)
    only_observers: bool = False
    reported_at: float = float("-inf")


class Controller:
    def __init__(self, rules: Sequence[Rule], name: str, ttl: float = TTL) -> None:
        self._rules = rules
        self._new_budget = partial(Budget, version=1, watcher=name, ttl=ttl)
        self.reports = DemandReports()
        self.budgets: dict[tuple[str | None, str], Budget] = {}  # Those in force, by group and topic.
        self.errors: list[str] = []
        self._pairs: dict[tuple[str, str], _ProtectedPair] = {}
        self._topics: dict[str, _TopicDemand] = {}
        self._overrides: dict[str, tuple[Override, float]] = {}
        self._published_at = float("-inf")

    def override(self, topic: str, override: Override | None, until: float) -> None:
        if override is None:
            self._overrides.pop(topic, None)
        elif topic in self._overrides or len(self._overrides) < MAX_OVERRIDES:
            self._overrides[topic] = override, until

    def step(self, sample: Sample) -> list[Budget]:
        """Return the budgets to publish now. What cannot be read keeps its budget for `FORGET_AFTER`."""
        now = sample.at
        due = now - self._published_at >= PUBLISH_INTERVAL
        self.errors = []
        seen = self._observe(sample)
        if due:
            self._published_at = now
            self._update_demand(sample)
        budgets = self._override_budgets(now) if due else []
        for (group, topic), pair in self._pairs.items():
            state = self._topics.setdefault(topic, _TopicDemand())
            pressure = state.pressure
            if pair.rule.mode == "enforce" and not state.only_observers:
                pressure = ProducerPressure(held_back=pressure.held_back)
            if (group, topic) in seen:
                decision = pair.budget_controller.decide(pair.estimator, pressure)
            else:
                pair.estimator.interrupt()
                if not sample.problems or not (held := pair.budget_controller.hold()):
                    continue
                decision = held
            if is_pattern(pair.rule.group + pair.rule.topic) and not pair.estimator.has_committed:
                decision = Decision(None, "a pattern's match counts once the group is seen to commit there")
            if topic in self._overrides:
                decision = Decision(None, "an override is in force")
            elif decision.rate is None and now - pair.started < WARM_UP:
                continue
            rate, before = decision.rate, pair.published
            if due or (rate is not None and (before is None or rate < URGENT_DROP * before)):
                pair.published = rate
                budgets.append(self._budget(group, topic, pair.rule, decision))
        current = {(budget.group, budget.topic): budget for budget in budgets if budget.ttl}
        self.budgets = current if due else self.budgets | current
        return budgets

    def demands(self, topic: str) -> list[ProducerDemand]:
        return self._topics[topic].demands if topic in self._topics else []

    def _observe(self, sample: Sample) -> dict[tuple[str, str], _ProtectedPair]:
        now, seen = sample.at, {}
        for group, state in sample.groups.items():
            for topic, commits in state.commits.items():
                if topic not in sample.topics or commits.keys().isdisjoint(sample.topics[topic].logs):
                    continue
                if pair := self._pairs.get((group, topic)) or self._add_pair(group, topic, now):
                    pair.estimator.observe(sample.topics[topic], commits, state.owners, now)
                    seen[group, topic] = pair
        self._pairs = {
            key: pair for key, pair in self._pairs.items() if now - pair.estimator.now < FORGET_AFTER
        }
        known = self._pairs if sample.problems else seen  # The problems say why a group is missing.
        for rule in self._rules:
            if (rule.group, rule.topic) not in known and not any(
                rule.covers_group(group) and rule.covers_topic(topic) for group, topic in known
            ):
                self.errors.append(f"no budget for {rule.topic}: no commits of group {rule.group} are known")
        return seen

    def _add_pair(self, group: str, topic: str, now: float) -> _ProtectedPair | None:
        """Start to protect the group on the topic, if a rule covers them."""
        rule = next((r for r in self._rules if r.covers_group(group) and r.covers_topic(topic)), None)
        if rule is None or len(group) > 255:
            return None
        if len(self._pairs) >= MAX_PAIRS:
            full = f"the rules match over {MAX_PAIRS} pairs of group and topic; the rest are not protected"
            self.errors = [full]
            return None
        estimator = CapacityEstimator(rule, topic, now)
        pair = self._pairs[group, topic] = _ProtectedPair(rule, estimator, BudgetController(rule, now), now)
        return pair

    def _update_demand(self, sample: Sample) -> None:
        """Expire reports and overrides, and add up each topic's demand."""
        now = sample.at
        self.reports.expire(now)
        self._overrides = {topic: entry for topic, entry in self._overrides.items() if entry[1] > now}
        names = {topic for _, topic in self._pairs} | self._overrides.keys()
        self._topics = {name: self._topics.get(name) or _TopicDemand() for name in names}
        for name, topic in self._topics.items():
            demands = topic.demands = self.reports.demands(name)
            topic.only_observers = bool(demands) and not any(demand.enforces for demand in demands)
            held_back = sum(demand.wanted - demand.admitted for demand in demands)
            if demands:
                topic.reported_at = now
            elif now - topic.reported_at < DEMAND_MEMORY:
                held_back = topic.pressure.held_back
            topic.pressure = ProducerPressure(held_back, sum(demand.would_refuse for demand in demands))
            if name in sample.topics:
                topic.uncontrolled.observe(sample.topics[name], sum(d.admitted for d in demands), now)

    def _budget(self, group: str, name: str, rule: Rule, decision: Decision) -> Budget:
        topic = self._topics[name]
        demands, uncontrolled = topic.demands, topic.uncontrolled.rate
        if rule.mode == "enforce" and not topic.only_observers:
            uncontrolled += sum(demand.admitted for demand in demands if not demand.enforces)
            demands = [demand for demand in demands if demand.enforces]
        limits, reason = PriorityLimits(), decision.reason
        if decision.rate is not None:
            wanted = sum(demand.wanted for demand in demands)
            rate = shares.available(decision.rate, decision.capacity, wanted, uncontrolled)
            wants = _wants(demands)
            limits = shares.divide(rate, wants, floor=decision.floor, refuse_critical=rule.refuse_critical)
            if uncontrolled:
                reason += f"; {uncontrolled:,.0f}/s come from producers that take no part"
                if uncontrolled >= decision.capacity:
                    reason += ", which is more than the group can take"
        return self._new_budget(
            topic=name,
            group=group,
            mode=rule.mode,
            limits=limits,
            rate=None if decision.rate is None else round(decision.rate, 2),
            uncontrolled=round(uncontrolled, 2),
            reason=reason,
        )

    def _override_budgets(self, now: float) -> list[Budget]:
        """A budget for each override, and one with a ttl of 0 to withdraw each override that has ended."""
        budgets = [
            self._new_budget(topic=topic, ttl=0)
            for group, topic in self.budgets
            if group is None and topic not in self._overrides
        ]
        for topic, (override, until) in self._overrides.items():
            limits = PriorityLimits()
            if override.rate is not None:
                critical = any(rule.refuse_critical and rule.covers_topic(topic) for rule in self._rules)
                wants = _wants([demand for demand in self.demands(topic) if demand.enforces])
                limits = shares.divide(override.rate, wants, floor=0.0, refuse_critical=critical)
            reason = f"an operator {'lifted' if override.rate is None else 'set'} it for another "
            reason += f"{until - now:,.0f} s" + (f": {override.reason}" if override.reason else "")
            budgets.append(self._new_budget(topic=topic, limits=limits, rate=override.rate, reason=reason))
        return budgets


def _wants(demands: Sequence[ProducerDemand]) -> shares.Wants:
    wants: defaultdict[Priority, list[float]] = defaultdict(list)
    for demand in demands:
        wants[demand.priority].append(demand.wanted)
    return wants
