"""The budgets that one producer holds, and the lanes that obey them. No I/O; the time is an argument."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from guardian.produce.throttle.bucket import MIN_BURST
from guardian.produce.throttle.limiter import RateLimiter
from guardian.wire.signals import PRIORITIES, Budget, Demand, Priority

FADE = 5.0  # Seconds for which an expired budget doubles each second, before it is forgotten.
IDLE = 10.0  # Seconds without a record, after which a topic's demand is no longer reported.
MAX_TOPICS = 10_000  # With more in use at once, those without a budget pass uncounted.
MAX_BUDGETS = 10_000


@dataclass(slots=True)
class _Held:
    budget: Budget
    received: float

    def overdue(self, now: float) -> float:
        return now - self.received - self.budget.ttl

    def limit(self, priority: Priority, now: float) -> float:
        limit: float | None = getattr(self.budget.limits, priority)
        if limit is None or (overdue := self.overdue(now)) >= FADE:
            return math.inf
        return limit if overdue <= 0 else max(limit, 1.0) * math.pow(2, overdue)


class Status(NamedTuple):
    """How a topic is throttled in one process."""

    limits: dict[Priority, float]  # The tightest for each priority, enforced or observed. inf is no limit.
    age: float  # Seconds since a budget last came.
    lost: bool  # All of the topic's budgets have expired.


class BudgetTable:
    """Not thread-safe, but for `permits[priority][topic].pop()`, which admits one record or raises."""

    def __init__(self, producer: str, mode: Literal["enforce", "observe"], now: float, phase: float) -> None:
        self.producer, self.mode, self._phase = producer, mode, phase
        self.permits: dict[Priority, dict[str, list[None]]] = {priority: {} for priority in PRIORITIES}
        self._lanes: dict[str, dict[Priority, RateLimiter]] = {}
        self._used: dict[str, float] = {}
        self._held: dict[str, dict[tuple[str, str | None], _Held]] = {}
        self._budgets = 0
        self._heard: dict[str, float] = {}  # Outlives a topic's budgets for as long as it has lanes.
        self._reported = now

    def lane(self, topic: str, priority: Priority, now: float) -> RateLimiter:
        if topic not in self._lanes:
            if len(self._lanes) >= MAX_TOPICS and topic not in self._held:
                return RateLimiter()
            self._lanes[topic], self._used[topic] = {}, now
        lanes = self._lanes[topic]
        if priority not in lanes:
            lanes[priority] = RateLimiter()
            self.permits[priority][topic] = lanes[priority].permits
            # It has used none of a budget that is already here, so its bucket starts full.
            lanes[priority].limit(*self._limits(topic, priority, now), now, MIN_BURST)
        return lanes[priority]

    def receive(self, budget: Budget, now: float) -> None:
        topic, source = budget.topic, (budget.watcher, budget.group)
        if not budget.ttl:
            self._forget(topic, source)
            if topic not in self._held:
                self._heard.pop(topic, None)
        elif (known := source in self._held.get(topic, ())) or self._budgets < MAX_BUDGETS:
            self._budgets += not known
            self._held.setdefault(topic, {})[source] = _Held(budget, now)
            self._heard[topic] = now
        self._apply(topic, now)

    def tick(self, now: float) -> list[Demand]:
        """Call about once a second. It ages the budgets, and returns the demand since the last call."""
        for topic, budgets in list(self._held.items()):
            for source, held in list(budgets.items()):
                if held.overdue(now) > 0:
                    if held.overdue(now) >= FADE:
                        self._forget(topic, source)
                    self._apply(topic, now)
        seconds, self._reported = max(now - self._reported, 0.001), now
        demand = []
        for topic, lanes in list(self._lanes.items()):
            counts = {priority: seen for priority, lane in lanes.items() if (seen := lane.counts())}
            if counts:
                self._used[topic] = now
            elif now - self._used[topic] > IDLE:
                if topic not in self._held:
                    for priority in self._lanes.pop(topic):
                        del self.permits[priority][topic]
                    del self._used[topic]
                continue
            demand.append(
                Demand(
                    version=1,
                    topic=topic,
                    producer=self.producer,
                    mode=self.mode,
                    seconds=seconds,
                    priorities=counts,
                )
            )
        for topic in self._heard.keys() - self._held.keys() - self._lanes.keys():
            del self._heard[topic]
        return demand

    def status(self, topic: str, now: float) -> Status | None:
        """None for a topic that no watcher is known to protect."""
        if topic not in self._heard:
            return None
        return Status(
            {priority: min(self._limits(topic, priority, now)) for priority in PRIORITIES},
            now - self._heard[topic],
            all(held.overdue(now) > 0 for held in self._held.get(topic, {}).values()),
        )

    def open(self, now: float) -> None:
        """Forget every budget, which lets all waiters through."""
        self._held, self._heard, self._budgets = {}, {}, 0
        for topic in self._lanes:
            self._apply(topic, now)

    def _limits(self, topic: str, priority: Priority, now: float) -> tuple[float, float]:
        enforced = observed = math.inf
        for held in self._held.get(topic, {}).values():
            if self.mode == held.budget.mode == "enforce":
                enforced = min(enforced, held.limit(priority, now))
            else:
                observed = min(observed, held.limit(priority, now))
        return enforced, observed

    def _apply(self, topic: str, now: float) -> None:
        for priority, lane in self._lanes.get(topic, {}).items():
            lane.limit(*self._limits(topic, priority, now), now, self._phase)

    def _forget(self, topic: str, source: tuple[str, str | None]) -> None:
        if self._held.get(topic, {}).pop(source, None):
            self._budgets -= 1
            if not self._held[topic]:
                del self._held[topic]
