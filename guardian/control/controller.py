"""Samples, demand and overrides go in; the budgets to publish come out. No I/O; the time is an argument."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from guardian.control import shares
from guardian.control.capacity import FORGET, CapacityEstimator
from guardian.control.demand import ProducerDemand, Reports, Uncontrolled
from guardian.control.law import Decision, Law, Pressure
from guardian.control.rules import Rule
from guardian.patterns import is_pattern
from guardian.watch.sample import Sample
from guardian.wire.signals import TTL, Budget, Limits, Override, Priority

PERIOD = 0.25  # Between samples.
REPEAT = 0.9  # Between publications: the first sample after this is due.
URGENT = 0.7  # A budget that falls below this part of the published one goes out at once.
WARM_UP = 3.0  # A new watcher does not open a topic before it can tell whether its predecessor was right.
DEMAND_MEMORY = (
    20.0  # When all reports stop, the demand topic's broker may be down, and the demand still there.
)
MAX_PAIRS = 1000  # Of group and topic.
MAX_OVERRIDES = 1000


@dataclass(slots=True)
class _Pair:
    rule: Rule
    estimator: CapacityEstimator
    law: Law
    started: float
    published: float | None = None


@dataclass(slots=True)
class _Topic:
    uncontrolled: Uncontrolled = field(default_factory=Uncontrolled)
    claims: list[ProducerDemand] = field(default_factory=list)
    pressure: Pressure = field(default_factory=Pressure)
    only_observers: bool = False
    reported_at: float = float("-inf")


class Controller:
    def __init__(self, rules: Sequence[Rule], name: str, ttl: float = TTL) -> None:
        self._rules, self._name, self._ttl = rules, name, ttl
        self.reports = Reports()
        self.budgets: dict[tuple[str | None, str], Budget] = {}  # Those in force, by group and topic.
        self.errors: list[str] = []
        self._pairs: dict[tuple[str, str], _Pair] = {}
        self._topics: dict[str, _Topic] = {}
        self._overrides: dict[str, tuple[Override, float]] = {}
        self._repeated = float("-inf")

    def override(self, topic: str, override: Override | None, until: float) -> None:
        if override is None:
            self._overrides.pop(topic, None)
        elif topic in self._overrides or len(self._overrides) < MAX_OVERRIDES:
            self._overrides[topic] = override, until

    def step(self, sample: Sample) -> list[Budget]:
        """What to publish now. What Kafka fails to tell of keeps its budget for FORGET; then that expires."""
        now = sample.at
        due = now - self._repeated >= REPEAT
        self.errors = []
        seen = self._observe(sample)
        if due:
            self._repeated = now
            self._survey(sample)
        budgets = self._overridden(now) if due else []
        for (group, topic), pair in self._pairs.items():
            state = self._topics.setdefault(topic, _Topic())
            pressure = state.pressure
            if pair.rule.mode == "enforce" and not state.only_observers:
                pressure = Pressure(held_back=pressure.held_back)
            if (group, topic) in seen:
                decision = pair.law.decide(pair.estimator, pressure)
            else:
                pair.estimator.interrupt()
                if not sample.problems or not (held := pair.law.hold()):
                    continue
                decision = held
            if is_pattern(pair.rule.group + pair.rule.topic) and not pair.estimator.has_moved:
                decision = Decision(None, "a pattern's match counts once the group is seen to commit there")
            if topic in self._overrides:
                decision = Decision(None, "an override is in force")
            elif decision.rate is None and now - pair.started < WARM_UP:
                continue
            rate, before = decision.rate, pair.published
            if due or (rate is not None and (before is None or rate < URGENT * before)):
                pair.published = rate
                budgets.append(self._budget(group, topic, pair.rule, decision))
        current = {(budget.group, budget.topic): budget for budget in budgets if budget.ttl}
        self.budgets = current if due else self.budgets | current
        return budgets

    def claims(self, topic: str) -> list[ProducerDemand]:
        return self._topics[topic].claims if topic in self._topics else []

    def _observe(self, sample: Sample) -> dict[tuple[str, str], _Pair]:
        now, seen = sample.at, {}
        for group, state in sample.groups.items():
            for topic, commits in state.commits.items():
                if topic not in sample.topics or commits.keys().isdisjoint(sample.topics[topic].logs):
                    continue
                if pair := self._pairs.get((group, topic)) or self._adopt(group, topic, now):
                    pair.estimator.observe(sample.topics[topic], commits, state.owners, now)
                    seen[group, topic] = pair
        self._pairs = {key: pair for key, pair in self._pairs.items() if now - pair.estimator.now < FORGET}
        known = self._pairs if sample.problems else seen  # The problems say why a group is missing.
        for rule in self._rules:
            if (rule.group, rule.topic) not in known and not any(
                rule.covers_group(group) and rule.covers_topic(topic) for group, topic in known
            ):
                self.errors.append(f"no budget for {rule.topic}: no commits of group {rule.group} are known")
        return seen

    def _adopt(self, group: str, topic: str, now: float) -> _Pair | None:
        rule = next((r for r in self._rules if r.covers_group(group) and r.covers_topic(topic)), None)
        if rule is None or len(group) > 255:
            return None
        if len(self._pairs) >= MAX_PAIRS:
            full = f"the rules match over {MAX_PAIRS} pairs of group and topic; the rest are not protected"
            self.errors = [full]
            return None
        pair = self._pairs[group, topic] = _Pair(
            rule, CapacityEstimator(rule, topic, now), Law(rule, now), now
        )
        return pair

    def _survey(self, sample: Sample) -> None:
        now = sample.at
        self.reports.expire(now)
        self._overrides = {topic: entry for topic, entry in self._overrides.items() if entry[1] > now}
        names = {topic for _, topic in self._pairs} | self._overrides.keys()
        self._topics = {name: self._topics.get(name) or _Topic() for name in names}
        for name, topic in self._topics.items():
            claims = topic.claims = self.reports.claims(name)
            topic.only_observers = bool(claims) and not any(claim.enforces for claim in claims)
            held_back = sum(claim.wanted - claim.admitted for claim in claims)
            if claims:
                topic.reported_at = now
            elif now - topic.reported_at < DEMAND_MEMORY:
                held_back = topic.pressure.held_back
            topic.pressure = Pressure(held_back, sum(claim.would_refuse for claim in claims))
            if name in sample.topics:
                topic.uncontrolled.observe(sample.topics[name], sum(c.admitted for c in claims), now)

    def _budget(self, group: str, name: str, rule: Rule, decision: Decision) -> Budget:
        topic = self._topics[name]
        claims, uncontrolled = topic.claims, topic.uncontrolled.rate
        if rule.mode == "enforce" and not topic.only_observers:
            uncontrolled += sum(claim.admitted for claim in claims if not claim.enforces)
            claims = [claim for claim in claims if claim.enforces]
        limits, reason = Limits(), decision.reason
        if decision.rate is not None:
            wanted = sum(claim.wanted for claim in claims)
            rate = shares.available(decision.rate, decision.capacity, wanted, uncontrolled)
            limits = shares.divide(
                rate, _wants(claims), floor=decision.floor, refuse_critical=rule.refuse_critical
            )
            if uncontrolled:
                reason += f"; {uncontrolled:,.0f}/s come from producers that take no part"
                if uncontrolled >= decision.capacity:
                    reason += ", which is more than the group can take"
        return Budget(
            version=1,
            topic=name,
            watcher=self._name,
            group=group,
            mode=rule.mode,
            limits=limits,
            ttl=self._ttl,
            rate=None if decision.rate is None else round(decision.rate, 2),
            uncontrolled=round(uncontrolled, 2),
            reason=reason,
        )

    def _overridden(self, now: float) -> list[Budget]:
        budgets = [
            Budget(version=1, topic=topic, watcher=self._name, ttl=0)
            for group, topic in self.budgets
            if group is None and topic not in self._overrides
        ]
        for topic, (override, until) in self._overrides.items():
            limits = Limits()
            if override.rate is not None:
                critical = any(rule.refuse_critical and rule.covers_topic(topic) for rule in self._rules)
                wants = _wants([claim for claim in self.claims(topic) if claim.enforces])
                limits = shares.divide(override.rate, wants, floor=0.0, refuse_critical=critical)
            reason = f"an operator {'lifted' if override.rate is None else 'set'} it for another "
            reason += f"{until - now:,.0f} s" + (f": {override.reason}" if override.reason else "")
            budgets.append(
                Budget(
                    version=1,
                    topic=topic,
                    watcher=self._name,
                    limits=limits,
                    ttl=self._ttl,
                    rate=override.rate,
                    reason=reason,
                )
            )
        return budgets


def _wants(claims: Sequence[ProducerDemand]) -> shares.Wants:
    wants: defaultdict[Priority, list[float]] = defaultdict(list)
    for claim in claims:
        wants[claim.priority].append(claim.wanted)
    return wants
