"""What producers want, from their reports, and what is written by producers that send none."""

from collections import deque
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from guardian.watch.sample import TopicSample
from guardian.wire.signals import Demand, Priority

REPORTS_AVERAGED = 3  # A producer's rates are averaged over this many reports.
EXPIRY = 3.5  # A producer is forgotten this many seconds after its last report.
# Pairs of producer and topic. Further ones obey the limits, but count as uncontrolled.
MAX_REPORTERS = 20_000
MAX_RATE = 1e9
NOISE = 0.1  # Reports and samples cover different moments, so an excess below this fraction is ignored.


class ProducerDemand(NamedTuple):
    """One producer at one priority, in records a second."""

    producer: str
    priority: Priority
    enforces: bool
    admitted: float
    refused: float
    would_refuse: float
    waited: float  # Seconds a second.

    @property
    def wanted(self) -> float:
        """A caller that waits offers nothing meanwhile, so it wants more than it offered."""
        return (self.admitted + self.refused) / max(1 - self.waited, 0.1)


class DemandReports:
    """The latest reports of each producer, by topic."""

    def __init__(self) -> None:
        self._topics: dict[str, dict[str, tuple[float, deque[Demand]]]] = {}
        self._count = 0

    def add(self, demand: Demand, now: float) -> None:
        known = self._topics.get(demand.topic, {}).get(demand.producer)
        if known or self._count < MAX_REPORTERS:
            self._count += not known
            recent = known[1] if known else deque(maxlen=REPORTS_AVERAGED)
            recent.append(demand)
            self._topics.setdefault(demand.topic, {})[demand.producer] = now, recent

    def expire(self, now: float) -> None:
        for topic, producers in list(self._topics.items()):
            for producer in [name for name, (at, _) in producers.items() if now - at > EXPIRY]:
                del producers[producer]
                self._count -= 1
            if not producers:
                del self._topics[topic]

    def demands(self, topic: str) -> list[ProducerDemand]:
        return [demand for _, recent in self._topics.get(topic, {}).values() for demand in _demands(recent)]


def _demands(recent: deque[Demand]) -> Iterator[ProducerDemand]:
    seconds = 0.0
    totals: dict[Priority, list[float]] = {}
    for report in recent:
        seconds += report.seconds
        for priority, counts in report.priorities.items():
            total = totals.setdefault(priority, [0.0] * 4)
            total[0] += counts.admitted
            total[1] += counts.refused
            total[2] += counts.would_refuse
            total[3] += counts.waited
    latest = recent[-1]
    for priority, total in totals.items():
        rates = [min(amount / seconds, MAX_RATE) for amount in total]
        yield ProducerDemand(latest.producer, priority, latest.mode == "enforce", *rates)


class WriteRate:
    """How fast a topic grows, and how much of that is beyond what producers say that they admitted."""

    def __init__(self) -> None:
        self._ends: deque[tuple[float, dict[int, int]]] = deque(maxlen=REPORTS_AVERAGED + 1)
        self._written: deque[float] = deque(maxlen=REPORTS_AVERAGED)
        self._admitted = 0.0
        self._excess: deque[float] = deque([0.0] * (REPORTS_AVERAGED + 2), maxlen=REPORTS_AVERAGED + 2)

    @property
    def highest(self) -> float:
        """The most that true reports can add up to now. inf if that is not known."""
        return max(self._written) if len(self._written) == REPORTS_AVERAGED else inf

    @property
    def uncontrolled(self) -> float:
        # The second-lowest: a late delivery looks like an excess for as long as it is in the average.
        return sorted(self._excess)[1]

    def observe(self, topic: TopicSample | None, admitted: float, now: float) -> None:
        """Call about once a second. `admitted` is inf while producers cannot have reported yet."""
        if topic is None or len(topic.logs) < topic.partitions:
            self._ends.clear()
            self._written.clear()
            return
        ends = {partition: log.end for partition, log in topic.logs.items()}
        self._ends.append((now, ends))
        since, before = self._ends[0]
        if self._written:
            # Reports trail the log by up to a second, so a rate lies between those reported with it and after it.
            excess = self._written[-1] - max(self._admitted, admitted)
            self._excess.append(excess if excess > NOISE * self._written[-1] + 1 else 0.0)
        if since < now:
            records = sum(max(end - before.get(number, end), 0) for number, end in ends.items())
            self._written.append(records / (now - since))
        self._admitted = admitted
