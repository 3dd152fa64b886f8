"""Samples, demand and overrides go in; the budgets to publish come out. No I/O; the time is an argument."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from guardian.control import shares
from guardian.control.capacity import FORGET_AFTER, CapacityEstimator
from guardian.control.credibility import RecentLimits
from guardian.control.demand import DemandReports, ProducerDemand, WriteRate
from guardian.control.law import BudgetController, Decision, ProducerPressure
from guardian.control.rules import Rule
from guardian.patterns import is_pattern
from guardian.watch.sample import Sample
from guardian.wire.signals import TTL, Budget, Override, Priority, PriorityCredit, PriorityLimits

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
    has_offsets: bool = False  # Until then it is only observed, so that its first commit shows a rate.


@dataclass(slots=True)
class _TopicDemand:
    writes: WriteRate = field(default_factory=WriteRate)
    limits: RecentLimits = field(default_factory=RecentLimits)
    demands: list[ProducerDemand] = field(default_factory=list)  # As reported.
    credible: list[ProducerDemand] = field(default_factory=list)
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
        self._remembered: Callable[[Rule, str, str], float | None] = lambda *_: None

    def override(self, topic: str, override: Override | None, until: float) -> None:
        if override is None:
            self._overrides.pop(topic, None)
        elif topic in self._overrides or len(self._overrides) < MAX_OVERRIDES:
            self._overrides[topic] = override, until

    @property
    def overridden(self) -> list[str]:
        return list(self._overrides)

    def capacities(self) -> list[tuple[Rule, str, str, float]]:
        """The rule, group, topic and capacity of each pair whose capacity is known."""
        return [
            (pair.rule, *key, capacity)
            for key, pair in self._pairs.items()
            if (capacity := pair.budget_controller.known_capacity)
        ]

    def recall(self, remembered: Callable[[Rule, str, str], float | None]) -> None:
        """From now on, a pair whose capacity was not measured takes it from `remembered(rule, group, topic)`."""
        self._remembered = remembered
        for key, pair in self._pairs.items():
            self._recall(pair, *key)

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
            if not pair.has_offsets:
                continue
            state = self._topics.setdefault(topic, _TopicDemand())
            pressure = state.pressure
            if pair.rule.mode == "enforce" and not state.only_observers:
                pressure = replace(pressure, would_refuse=None)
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
            named = [rule.topic for rule in self._rules if rule.group == group]
            for topic in dict.fromkeys([*state.commits, *named]):
                if topic not in sample.topics:
                    continue
                commits, pair = state.commits.get(topic, {}), self._pairs.get((group, topic))
                has_offsets = not commits.keys().isdisjoint(sample.topics[topic].logs)
                if not has_offsets and (topic not in named or (pair and pair.has_offsets)):
                    continue
                if pair := pair or self._add_pair(group, topic, now):
                    pair.estimator.observe(sample.topics[topic], commits, state.owners, now)
                    if has_offsets:
                        pair.has_offsets, seen[group, topic] = True, pair
        self._pairs = {
            key: pair for key, pair in self._pairs.items() if now - pair.estimator.now < FORGET_AFTER
        }
        # The problems say why a group is missing.
        known = (
            {key for key, pair in self._pairs.items() if pair.has_offsets} if sample.problems else seen.keys()
        )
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
        self._recall(pair, group, topic)
        return pair

    def _recall(self, pair: _ProtectedPair, group: str, topic: str) -> None:
        law = pair.budget_controller
        if law.known_capacity == pair.rule.capacity:
            law.known_capacity = self._remembered(pair.rule, group, topic) or law.known_capacity

    def _update_demand(self, sample: Sample) -> None:
        """Expire reports and overrides, and add up each topic's demand."""
        now = sample.at
        self.reports.expire(now)
        self._overrides = {topic: entry for topic, entry in self._overrides.items() if entry[1] > now}
        names = {topic for _, topic in self._pairs} | self._overrides.keys()
        self._topics = {name: self._topics.get(name) or _TopicDemand() for name in names}
        budgets = defaultdict(list)
        for budget in self.budgets.values():
            budgets[budget.topic].append(budget)
        for name, topic in self._topics.items():
            topic.demands = self.reports.demands(name)
            topic.limits.observe(budgets[name])
            admitted = sum(demand.admitted for demand in topic.demands) if topic.limits.announced else inf
            topic.writes.observe(sample.topics.get(name), admitted, now)
            # Not checked against the log: while a broker fails, records are admitted and not yet written.
            demands = topic.limits.without_false_refusals(topic.demands)
            topic.credible = topic.limits.within_log(demands, topic.writes.highest)
            topic.only_observers = bool(demands) and not any(demand.enforces for demand in demands)
            held_back = sum(demand.wanted - demand.admitted for demand in demands)
            if demands:
                topic.reported_at = now
            elif now - topic.reported_at < DEMAND_MEMORY:
                held_back = topic.pressure.held_back
            would_refuse = sum(demand.would_refuse for demand in topic.credible)
            topic.pressure = ProducerPressure(
                held_back, would_refuse, any(demand.waited for demand in demands)
            )

    def _budget(self, group: str, name: str, rule: Rule, decision: Decision) -> Budget:
        topic = self._topics[name]
        demands, uncontrolled = topic.credible, topic.writes.uncontrolled
        if rule.mode == "enforce" and not topic.only_observers:
            uncontrolled += sum(demand.admitted for demand in demands if not demand.enforces)
            demands = [demand for demand in demands if demand.enforces]
        limits, credit, reason = PriorityLimits(), PriorityCredit(), decision.reason
        wanted, wants = sum(demand.wanted for demand in demands), _wants(demands)
        if decision.credit:
            rate, depth = max(decision.credit.rate - uncontrolled, 0.0), decision.credit.depth
            credit = shares.divide_credit(
                rate, depth, wants, floor=decision.floor, refuse_critical=rule.refuse_critical
            )
        if decision.rate is not None:
            rate = shares.available(decision.rate, decision.capacity, wanted, uncontrolled)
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
            credit=credit,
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
            limits, state = PriorityLimits(), self._topics[topic]
            observing = sum(demand.admitted for demand in state.credible if not demand.enforces)
            if override.rate is not None:
                critical = any(rule.refuse_critical and rule.covers_topic(topic) for rule in self._rules)
                wants = _wants([demand for demand in state.credible if demand.enforces])
                limits = shares.divide(override.rate, wants, floor=0.0, refuse_critical=critical)
            reason = f"an operator {'lifted' if override.rate is None else 'set'} it for another "
            reason += f"{until - now:,.0f} s" + (f": {override.reason}" if override.reason else "")
            uncontrolled = round(state.writes.uncontrolled + observing, 2)
            budgets.append(
                self._new_budget(
                    topic=topic, limits=limits, rate=override.rate, uncontrolled=uncontrolled, reason=reason
                )
            )
        return budgets


def _wants(demands: Sequence[ProducerDemand]) -> shares.Wants:
    wants: defaultdict[Priority, list[float]] = defaultdict(list)
    for demand in demands:
        wants[demand.priority].append(demand.wanted)
    return wants
