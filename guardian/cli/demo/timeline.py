"""The demo's measurements, and the steps detected in them. No step is announced on a timer."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from guardian.cli.demo.shop import CAPACITY, MAX_AGE, POOL_SIZE
from guardian.consume.backpressure.headroom import high_mark
from guardian.watch import formatting
from guardian.watch.readings import Verdict

HISTORY_SECONDS = 120.0  # How long measurements are kept.
_SETTLE_SECONDS = 4.0  # The age has settled once its means over two such periods agree.


class Traffic(NamedTuple):
    """Records since the start, or records a second."""

    offered: float = 0
    written: float = 0  # Acknowledged by Kafka.
    refused: float = 0
    drained: float = 0


@dataclass(frozen=True)
class Measurement:
    at: float  # Seconds since the first order.
    totals: Traffic
    lag: int | None = None
    age: float | None = None
    verdict: Verdict = Verdict.UNKNOWN
    budget: float | None = None
    pool: int = 0
    paused: int = 0
    pauses: int = 0
    error: str | None = None

    @property
    def unthrottled_lag(self) -> float | None:
        """The lag if the refused records had been written too. None until one is refused."""
        return self.lag + self.totals.refused if self.lag is not None and self.totals.refused else None


class Milestone(NamedTuple):
    at: float
    step: str
    text: str


class Timeline:
    def __init__(self) -> None:
        self.measurements: deque[Measurement] = deque()
        self.rates: deque[Traffic] = deque()  # One for each measurement, over the second before it.
        self.milestones: list[Milestone] = []
        self.peak_lag: int | None = None
        self.peak_age: float | None = None
        self.peak_pool = 0

    def observe(self, measurement: Measurement) -> None:
        self.measurements.append(measurement)
        self.rates.append(self.rate(1.0))
        while measurement.at - self.measurements[0].at > HISTORY_SECONDS:
            self.measurements.popleft()
            self.rates.popleft()
        self.peak_pool = max(self.peak_pool, measurement.pool)
        if measurement.lag is not None:
            self.peak_lag = max(self.peak_lag or 0, measurement.lag)
        if measurement.age is not None:
            self.peak_age = max(self.peak_age or 0, measurement.age)
        for step, detect in STEPS.items():
            if not self.reached(step) and (text := detect(self)):
                self.milestones.append(Milestone(measurement.at, step, text))

    @property
    def now(self) -> Measurement:
        return self.measurements[-1]

    def reached(self, step: str) -> Milestone | None:
        return next((milestone for milestone in self.milestones if milestone.step == step), None)

    def last(self, seconds: float) -> list[Measurement]:
        """The fewest measurements that span this long, or all of them, newest first."""
        measurements = []
        for measurement in reversed(self.measurements):
            measurements.append(measurement)
            if self.now.at - measurement.at >= seconds:
                break
        return measurements

    def rate(self, seconds: float) -> Traffic:
        then = self.last(seconds)[-1]
        if then is self.now:
            return Traffic()
        pairs = zip(self.now.totals, then.totals, strict=True)
        return Traffic(*((new - old) / (self.now.at - then.at) for new, old in pairs))


def _calm(timeline: Timeline) -> str | None:
    rate = timeline.rate(1.5)
    if timeline.now.at < 2 or timeline.reached("overload") or not rate.drained > 0.9 * rate.offered > 0:
        return None
    return f"{formatting.rate(rate.offered)}/s come in, and the consumer keeps up."


def _overload(timeline: Timeline) -> str | None:
    rate, before = timeline.rates[-1], timeline.rates[max(-3, -len(timeline.rates))]
    # Wait for a steady rate, so that the text does not quote one that is still rising.
    steady = abs(rate.offered - before.offered) < 0.03 * rate.offered
    if not steady or not rate.written > max(CAPACITY, 1.6 * rate.drained):
        return None
    return f"{formatting.rate(rate.offered)}/s come in, but only {formatting.rate(rate.drained)}/s go out."


def _pool_full(timeline: Timeline) -> str | None:
    if not timeline.reached("overload") or timeline.now.pool < high_mark(POOL_SIZE):
        return None
    return f"Handlers stop starting at {timeline.now.pool} of {POOL_SIZE} connections."


def _lag_climbs(timeline: Timeline) -> str | None:
    now = timeline.now
    if now.verdict is not Verdict.FALLING_BEHIND:
        return None
    return f"The watcher sees {formatting.count(now.lag)} records wait, the oldest for {formatting.duration(now.age)}."


def _paused(timeline: Timeline) -> str | None:
    now = timeline.now
    if not now.paused:
        return None
    partitions = f"{now.paused} partition{'s' * (now.paused > 1)}"
    return f"The consumer pauses {partitions}, so the backlog stays in Kafka."


def _throttled(timeline: Timeline) -> str | None:
    if timeline.now.budget is None or not timeline.now.totals.refused:
        return None
    return f"The producer gets a budget of {formatting.rate(timeline.now.budget)}/s, and refuses the rest."


def _settled(timeline: Timeline) -> str | None:
    throttled, measurements = timeline.reached("throttled"), timeline.last(2 * _SETTLE_SECONDS)
    ages = [each.age for each in measurements if each.age is not None and each.budget is not None]
    if not throttled or timeline.peak_age is None or len(ages) < max(2, len(measurements)):
        return None
    newer, older = fmean(ages[: len(ages) // 2]), fmean(ages[len(ages) // 2 :])
    # The age is also briefly steady at its peak, which must not count.
    if abs(newer - older) > 0.08 * newer or newer > min(MAX_AGE / 2, 0.75 * timeline.peak_age):
        return None
    drained = formatting.rate(timeline.rate(2 * _SETTLE_SECONDS).drained)
    return f"The age holds near {formatting.duration(newer)}, and the consumer still drains {drained}/s."


# Each returns the step's text once the measurements show it, and None until then.
STEPS: dict[str, Callable[[Timeline], str | None]] = {
    "calm": _calm,
    "overload": _overload,
    "pool full": _pool_full,
    "lag climbs": _lag_climbs,
    "paused": _paused,
    "throttled": _throttled,
    "settled": _settled,
}
