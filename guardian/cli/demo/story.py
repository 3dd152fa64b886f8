"""What the measurements say has happened. No step is told by the clock: each waits for its evidence."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from guardian.cli.demo.shop import CAPACITY, MAX_AGE, POOL_SIZE
from guardian.consume.backpressure.headroom import high_mark
from guardian.watch import formatting
from guardian.watch.readings import Verdict

KEPT = 120.0  # Seconds of moments.
_STILL = 4.0  # The age has settled once its means over two such periods agree.


class Flow(NamedTuple):
    """Records since the start, or records a second."""

    offered: float = 0
    written: float = 0  # Acknowledged by Kafka.
    refused: float = 0
    drained: float = 0


@dataclass(frozen=True)
class Moment:
    at: float  # Seconds since the first order.
    totals: Flow
    lag: int | None = None
    age: float | None = None
    verdict: Verdict = Verdict.UNKNOWN
    budget: float | None = None
    pool: int = 0
    paused: int = 0
    pauses: int = 0
    trouble: str | None = None

    @property
    def unthrottled_lag(self) -> float | None:
        """The lag if the refused records had been written too. None until one is refused."""
        return self.lag + self.totals.refused if self.lag is not None and self.totals.refused else None


class Event(NamedTuple):
    at: float
    step: str
    text: str


class Story:
    def __init__(self) -> None:
        self.moments: deque[Moment] = deque()
        self.rates: deque[Flow] = deque()  # One for each moment, over the second before it.
        self.events: list[Event] = []
        self.peak_lag: int | None = None
        self.peak_age: float | None = None
        self.peak_pool = 0

    def observe(self, moment: Moment) -> None:
        self.moments.append(moment)
        self.rates.append(self.rate(1.0))
        while moment.at - self.moments[0].at > KEPT:
            self.moments.popleft()
            self.rates.popleft()
        self.peak_pool = max(self.peak_pool, moment.pool)
        if moment.lag is not None:
            self.peak_lag = max(self.peak_lag or 0, moment.lag)
        if moment.age is not None:
            self.peak_age = max(self.peak_age or 0, moment.age)
        for step, tell in STEPS.items():
            if not self.told(step) and (text := tell(self)):
                self.events.append(Event(moment.at, step, text))

    @property
    def now(self) -> Moment:
        return self.moments[-1]

    def told(self, step: str) -> Event | None:
        return next((event for event in self.events if event.step == step), None)

    def last(self, seconds: float) -> list[Moment]:
        """The fewest moments that span this long, or all of them, newest first."""
        moments = []
        for moment in reversed(self.moments):
            moments.append(moment)
            if self.now.at - moment.at >= seconds:
                break
        return moments

    def rate(self, seconds: float) -> Flow:
        then = self.last(seconds)[-1]
        if then is self.now:
            return Flow()
        pairs = zip(self.now.totals, then.totals, strict=True)
        return Flow(*((new - old) / (self.now.at - then.at) for new, old in pairs))


def _calm(story: Story) -> str | None:
    rate = story.rate(1.5)
    if story.now.at < 2 or story.told("overload") or not rate.drained > 0.9 * rate.offered > 0:
        return None
    return f"{formatting.rate(rate.offered)}/s come in, and the consumer keeps up."


def _overload(story: Story) -> str | None:
    rate, before = story.rates[-1], story.rates[max(-3, -len(story.rates))]
    level = (
        abs(rate.offered - before.offered) < 0.03 * rate.offered
    )  # Or it would quote a rate on its way up.
    if not level or not rate.written > max(CAPACITY, 1.6 * rate.drained):
        return None
    return f"{formatting.rate(rate.offered)}/s come in, but only {formatting.rate(rate.drained)}/s go out."


def _pool_full(story: Story) -> str | None:
    if not story.told("overload") or story.now.pool < high_mark(POOL_SIZE):
        return None
    return f"Handlers stop starting at {story.now.pool} of {POOL_SIZE} connections."


def _lag_climbs(story: Story) -> str | None:
    now = story.now
    if now.verdict is not Verdict.FALLING_BEHIND:
        return None
    return f"The watcher sees {formatting.count(now.lag)} records wait, the oldest for {formatting.duration(now.age)}."


def _paused(story: Story) -> str | None:
    now = story.now
    if not now.paused:
        return None
    partitions = f"{now.paused} partition{'s' * (now.paused > 1)}"
    return f"The consumer pauses {partitions}, so the backlog stays in Kafka."


def _throttled(story: Story) -> str | None:
    if story.now.budget is None or not story.now.totals.refused:
        return None
    return f"The producer gets a budget of {formatting.rate(story.now.budget)}/s, and refuses the rest."


def _settled(story: Story) -> str | None:
    throttled, moments = story.told("throttled"), story.last(2 * _STILL)
    ages = [moment.age for moment in moments if moment.age is not None and moment.budget is not None]
    if not throttled or story.peak_age is None or len(ages) < max(2, len(moments)):
        return None
    newer, older = fmean(ages[: len(ages) // 2]), fmean(ages[len(ages) // 2 :])
    # It is also level for a moment at its peak.
    if abs(newer - older) > 0.08 * newer or newer > min(MAX_AGE / 2, 0.75 * story.peak_age):
        return None
    drained = formatting.rate(story.rate(2 * _STILL).drained)
    return f"The age holds near {formatting.duration(newer)}, and the consumer still drains {drained}/s."


STEPS: dict[str, Callable[[Story], str | None]] = {
    "calm": _calm,
    "overload": _overload,
    "pool full": _pool_full,
    "lag climbs": _lag_climbs,
    "paused": _paused,
    "throttled": _throttled,
    "settled": _settled,
}
