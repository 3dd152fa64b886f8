"""The budgets that one producer has received, and the rate limiters that apply them.

It does no I/O, and takes the time as an argument.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from guardian.produce.throttle.bucket import MIN_BURST, UNLIMITED, BucketSize
from guardian.produce.throttle.limiter import RateLimiter
from guardian.wire.signals import PRIORITIES, Budget, Demand, Priority

RAMP_UP_SECONDS = 5.0  # An expired budget doubles every second for this long, and is then removed.
IDLE_SECONDS = 10.0  # After this long without a record, a topic's demand is no longer reported.
MAX_TOPICS = 10_000  # With this many topics in use, records for a new one that has no budget are not counted.
MAX_BUDGETS = 10_000

_Source = tuple[str, str | None]  # A budget's watcher and group.


@dataclass(slots=True)
class _ReceivedBudget:
    budget: Budget
    received_at: float

    def seconds_past_ttl(self, now: float) -> float:
        return now - self.received_at - self.budget.ttl

    def limit(self, priority: Priority, now: float) -> float:
        limit: float | None = getattr(self.budget.limits, priority)
        if limit is None or (expired_for := self.seconds_past_ttl(now)) >= RAMP_UP_SECONDS:
            return math.inf
        return limit if expired_for <= 0 else max(limit, 1.0) * math.pow(2, expired_for)

    def bucket_size(self, priority: Priority, now: float) -> BucketSize:
        size = BucketSize.for_limit(self.limit(priority, now))
        credit = getattr(self.budget.credit, priority)
        if credit is None or self.seconds_past_ttl(now) > 0:
            return size
        return size.within(BucketSize(credit.rate, credit.depth))


class ThrottleStatus(NamedTuple):
    """How a topic is throttled in one process."""

    limits: dict[
        Priority, float
    ]  # The lowest for each priority, enforced or observed, credit aside. inf is none.
    age: float  # Seconds since the last budget was received.
    lost: bool  # All of the topic's budgets have expired.


class BudgetTable:
    """Not thread-safe, except for `permits[priority][topic].pop()`, which admits one record or raises.

    `jitter` is a random fraction of a token, added to a bucket when a limit starts. It keeps slow producers
    from all earning their next token at the same moment.
    """

    def __init__(self, producer: str, mode: Literal["enforce", "observe"], now: float, jitter: float) -> None:
        self._mode, self._jitter = mode, jitter
        self._new_demand = partial(Demand, version=1, producer=producer, mode=mode)
        self.permits: dict[Priority, dict[str, list[None]]] = {priority: {} for priority in PRIORITIES}
        self._limiters: dict[str, dict[Priority, RateLimiter]] = {}
        self._last_used: dict[str, float] = {}
        self._budgets: dict[str, dict[_Source, _ReceivedBudget]] = {}
        self._budget_count = 0
        # Kept after a topic's budgets expire, for as long as it has limiters, so that `status` can say `lost`.
        self._last_received: dict[str, float] = {}
        self._last_reported = now

    def limiter(self, topic: str, priority: Priority, now: float) -> RateLimiter:
        if topic not in self._limiters:
            if len(self._limiters) >= MAX_TOPICS and topic not in self._budgets:
                return RateLimiter()
            self._limiters[topic], self._last_used[topic] = {}, now
        limiters = self._limiters[topic]
        if priority not in limiters:
            limiters[priority] = RateLimiter()
            self.permits[priority][topic] = limiters[priority].permits
            # A new limiter has used none of an existing budget, so its bucket starts full.
            limiters[priority].resize(*self._bucket_sizes(topic, priority, now), now, MIN_BURST)
        return limiters[priority]

    def receive(self, budget: Budget, now: float) -> None:
        topic, source = budget.topic, (budget.watcher, budget.group)
        if not budget.ttl:
            self._remove(topic, source)
            if topic not in self._budgets:
                self._last_received.pop(topic, None)
        elif (known := source in self._budgets.get(topic, ())) or self._budget_count < MAX_BUDGETS:
            self._budget_count += not known
            self._budgets.setdefault(topic, {})[source] = _ReceivedBudget(budget, now)
            self._last_received[topic] = now
        self._update_limiters(topic, now)

    def tick(self, now: float) -> list[Demand]:
        """Call about once a second. It ramps up or removes expired budgets, and returns the new demand."""
        for topic, budgets in list(self._budgets.items()):
            for source, received in list(budgets.items()):
                if received.seconds_past_ttl(now) > 0:
                    if received.seconds_past_ttl(now) >= RAMP_UP_SECONDS:
                        self._remove(topic, source)
                    self._update_limiters(topic, now)
        seconds, self._last_reported = max(now - self._last_reported, 0.001), now
        demand = []
        for topic, limiters in list(self._limiters.items()):
            counts = {
                priority: taken for priority, limiter in limiters.items() if (taken := limiter.take_counts())
            }
            if counts:
                self._last_used[topic] = now
            elif now - self._last_used[topic] > IDLE_SECONDS:
                if topic not in self._budgets:
                    for priority in self._limiters.pop(topic):
                        del self.permits[priority][topic]
                    del self._last_used[topic]
                continue
            demand.append(self._new_demand(topic=topic, seconds=seconds, priorities=counts))
        for topic in self._last_received.keys() - self._budgets.keys() - self._limiters.keys():
            del self._last_received[topic]
        return demand

    def status(self, topic: str, now: float) -> ThrottleStatus | None:
        """None for a topic that no watcher is known to protect."""
        if topic not in self._last_received:
            return None
        budgets = self._budgets.get(topic, {}).values()
        return ThrottleStatus(
            {p: min((received.limit(p, now) for received in budgets), default=math.inf) for p in PRIORITIES},
            now - self._last_received[topic],
            all(received.seconds_past_ttl(now) > 0 for received in budgets),
        )

    def clear(self, now: float) -> None:
        """Remove every budget, which admits all waiters."""
        self._budgets, self._last_received, self._budget_count = {}, {}, 0
        for topic in self._limiters:
            self._update_limiters(topic, now)

    def _bucket_sizes(self, topic: str, priority: Priority, now: float) -> tuple[BucketSize, BucketSize]:
        enforced = observed = UNLIMITED
        for received in self._budgets.get(topic, {}).values():
            if self._mode == received.budget.mode == "enforce":
                enforced = enforced.within(received.bucket_size(priority, now))
            else:
                observed = observed.within(received.bucket_size(priority, now))
        return enforced, observed

    def _update_limiters(self, topic: str, now: float) -> None:
        for priority, limiter in self._limiters.get(topic, {}).items():
            limiter.resize(*self._bucket_sizes(topic, priority, now), now, self._jitter)

    def _remove(self, topic: str, source: _Source) -> None:
        if self._budgets.get(topic, {}).pop(source, None):
            self._budget_count -= 1
            if not self._budgets[topic]:
                del self._budgets[topic]
