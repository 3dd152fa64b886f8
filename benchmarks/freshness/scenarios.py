"""The loads and their targets. Times are seconds from the load's start, and rates are records a second."""

import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from benchmarks.freshness import targets as t

PARTITIONS = 8

Steps = dict[float, float]  # {start time: rate}


def rate_at(steps: Steps, at: float) -> float:
    return steps[max(start for start in steps if start <= max(at, 0))]


def records_until(steps: Steps, until: float) -> float:
    ends = [*list(steps)[1:], until]
    return sum(
        rate * max(min(end, until) - start, 0) for (start, rate), end in zip(steps.items(), ends, strict=True)
    )


@dataclass(frozen=True)
class Load:
    """One producer process. It offers records on schedule, never waits, and drops those that are refused."""

    rate: Steps
    priority: str = "normal"
    # guardian.Producer, confluent-kafka with no throttle, ProducerPerformance (which waits), or HTTP requests
    producer: Literal["guardian", "plain", "java", "http"] = "guardian"
    hot_share: float = 0  # the fraction of records that goes to partition 0


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str = field(repr=False)
    loads: list[Load]
    targets: list[t.Target] = field(repr=False)
    seconds: int = 120
    max_age: int = 30
    capacity: Steps = field(default_factory=lambda: {0: 500})  # of the group, split among its live members
    capacity_in_rule: bool = False
    by_partition: bool = False  # `capacity` applies to each partition instead
    consumers: int = 1
    # `guardian run`, confluent-kafka alone, or a Java program in programs/, whose capacity cannot change
    consumer: Literal["guardian", "plain", "StockConsumer", "StreamsApp"] = "guardian"
    joins_with_load: bool = False  # a StockConsumer's group does not exist until the load starts
    history: int = 0  # seconds of the first load that are in the topic, and consumed, before the start
    failing: tuple[float, float] | None = None  # (start, end) of the time in which one record fails
    events: dict[float, str] = field(default_factory=dict)  # {time: name of a method of `run.Run`}
    rejoin_at: float = 0  # restarted consumers wait until this time to join
    watchers: int = 1
    switch: bool = field(default=False, repr=False)  # also run it behind the on/off switch
    baseline: str = field(default="", repr=False)  # another scenario whose unthrottled run this one shares
    headline: bool = field(default=False, repr=False)  # `--runs` repeats it even if it is not named

    def write(self, folder: Path) -> None:
        """Pass it to the run's processes."""
        (folder / "scenario.pickle").write_bytes(pickle.dumps(replace(self, targets=[])))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return pickle.loads((folder / "scenario.pickle").read_bytes())

    def possible_work(self, offered: list[float]) -> list[float]:
        """What the group could handle in each second if nothing were refused, given its capacity."""
        times = {event: at for at, event in self.events.items()}
        work, backlog = [], 0.0
        for second, count in enumerate(offered):
            backlog += count
            if second == times.get("rewind"):
                backlog += sum(work) + self.history * rate_at(self.loads[0].rate, 0)
            away = times.get("stop_consumers", self.rejoin_at) <= second < self.rejoin_at
            capacity = rate_at(self.capacity, second) * (PARTITIONS if self.by_partition else 1)
            work.append(0 if away else min(backlog, capacity))
            backlog -= work[-1]
        return work


def offered(*steps: float, **options) -> Load:
    """`offered(400, 30, 5000)` is 400/s, and from 30 s on 5,000/s."""
    return Load(dict(zip((0, *steps[1::2]), steps[::2], strict=True)), **options)


# fmt: off
DOUBLE_LOAD = Scenario("double-load", "1,000/s offered", [offered(1000)],
                       [t.peak(0.6), t.steady_rate(0.15), t.work], switch=True)
TENFOLD_FLOOD = Scenario("tenfold-flood", "400/s, then 5,000/s", [offered(400, 30, 5000)],
                         [t.peak(1), t.work], switch=True, headline=True)
SHORT_BURST = Scenario("short-burst", "300/s with 3 s at 1,500/s", [offered(300, 40, 1500, 43, 300)],
                       [t.refused(0), t.work])
BURST_WHEN_IDLE = Scenario("burst-when-idle", "5/s with one burst of 500", [offered(5, 40, 50_005, 40.01, 5)],
                           [t.refused(0), t.work])
STOCK = {"consumer": "StockConsumer", "capacity": {0: 200}}
JAVA_FLOOD = Scenario("java-flood", "20/s, then 2,000/s more from ProducerPerformance; a stock consumer of 200/s",
                      [offered(20), offered(0, 15, 2000, producer="java")],
                      [t.peak(1), t.none_expired(1), t.work], seconds=90, **STOCK, headline=True)


def known(scenario: Scenario, **changes) -> Scenario:
    """The same load, with the group's capacity in the rule."""
    return replace(scenario, name=f"{scenario.name}-known", title=f"{scenario.title}; capacity known",
                   capacity_in_rule=True, **changes)


def hundredfold(name: str, producers: int, consumer: str, **options) -> Scenario:
    who = "a stock consumer of 200/s" if consumer == "StockConsumer" else "a consumer of 200/s with 1 s commits"
    source = "one process" if producers == 1 else f"{producers} processes"
    return Scenario(name, f"100/s, then 20,000/s from {source}; {who}; capacity known",
                    [offered(100 / producers, 15, 20_000 / producers)] * producers, [t.peak(1), t.work],
                    seconds=75, capacity={0: 200}, capacity_in_rule=True, consumer=consumer, **options)


def away(start: int, end: int) -> dict:
    """The options with which the consumers stop at `start`, and join again at `end`."""
    return {"events": {start: "stop_consumers", end - 10: "start_consumers"}, "rejoin_at": end}


SCENARIOS = [
    DOUBLE_LOAD,
    TENFOLD_FLOOD,
    Scenario("half-capacity", "400/s; capacity halves", [offered(400)],
             [t.peak(0.6), t.work], capacity={0: 500, 30: 250}, switch=True),
    Scenario("tenth-capacity", "400/s; capacity falls to a tenth", [offered(400)],
             [t.peak(1), t.work], capacity={0: 500, 30: 50}, switch=True),
    Scenario("half-capacity-throttled", "1,000/s; capacity halves while throttled", [offered(1000)],
             [t.peak(0.8), t.work], capacity={0: 500, 60: 250}, switch=True),
    SHORT_BURST,
    BURST_WHEN_IDLE,
    Scenario("consumer-restart", "300/s; consumers down for 5 s", [offered(300)],
             [t.refused(0.01), t.work], events={40: "stop_consumers", 41: "start_consumers"}, rejoin_at=45),
    Scenario("consumer-killed", "300/s; one of three consumers killed", [offered(300)],
             [t.refused(0.01), t.work], consumers=3, events={30: "kill_consumer"}),
    Scenario("overload-ends", "1,000/s, then 200/s", [offered(1000, 60, 200)],
             [t.refusals_end(60, within=5), t.work_until(60)]),
    Scenario("hot-partition", "450/s, half to one partition; each drains 62/s", [offered(450, hot_share=0.5)],
             [t.peak(1)], capacity={0: 62}, by_partition=True),
    Scenario("failing-record", "300/s; one record fails for 60 s", [offered(300)],
             [t.refused(0), t.work], failing=(30, 90)),
    Scenario("priorities", "200/s critical, 600/s normal, 600/s low",
             [offered(200, priority="critical"), offered(600), offered(600, priority="low")],
             [t.not_refused(0, "critical"), t.max_share(2, "low", 0.1), t.work]),
    Scenario("fair-shares", "four processes offer 50, 500, 500 and 5,000/s",
             [offered(50), offered(500), offered(500), offered(5000)],
             [t.not_refused(0, "small"), t.equal_shares([1, 2, 3], 0.15), t.work]),
    Scenario("some-plain-traffic", "1,000/s, 300 of them from a plain producer",
             [offered(700), offered(300, producer="plain")],
             [t.peak(0.8), t.work], baseline=DOUBLE_LOAD.name),
    replace(DOUBLE_LOAD, name="plain-consumer", title="1,000/s; a plain consumer commits every 5 s",
            targets=[t.peak(0.75), t.work], consumer="plain"),
    replace(TENFOLD_FLOOD, name="plain-consumer-flood",
            title="400/s, then 5,000/s; a plain consumer commits every 5 s",
            targets=[t.peak(None), t.work], consumer="plain", headline=False),
    Scenario("watcher-failover", "1,000/s; the active one of two watchers is killed", [offered(1000)],
             [t.peak(1), t.no_budget_gap(60), t.work],
             watchers=2, events={60: "kill_watcher"}, baseline=DOUBLE_LOAD.name),
    Scenario("watcher-killed", "1,000/s; the only watcher is killed", [offered(1000)],
             [t.refusals_end(60, within=30), t.work], events={60: "kill_watcher"}, baseline=DOUBLE_LOAD.name),
    # Kafka cannot tell 29 plain producers from one that sends as much, so they are one process.
    Scenario("mostly-plain-traffic", "1,000/s from 30 producers, of which 29 are plain",
             [offered(1000 / 30), offered(1000 * 29 / 30, producer="plain")],
             [t.keeps_rate(0, 0.4), t.reports_uncontrolled(1, 0.25), t.work], baseline=DOUBLE_LOAD.name),
    JAVA_FLOOD,
    known(JAVA_FLOOD),
    Scenario("gate-flood", "40/s, then 500/s through nginx and the gate to a Java service; a consumer of 50/s",
             [offered(40, 15, 500, producer="http")], [t.peak(1), t.retry_after(0), t.work],
             seconds=75, capacity={0: 50}),
    Scenario("mixed-producers", "200/s each from Python, Java and the gate, 40/s critical at the gate, and 200/s "
             "low from Java; a stock consumer of 200/s",
             [offered(200), offered(200, producer="java"), offered(200, producer="http"),
              offered(40, producer="http", priority="critical"), offered(200, producer="java", priority="low")],
             [t.not_refused(3, "critical"), t.max_share(4, "low", 0.1), t.equal_shares([0, 1, 2], 0.15), t.work],
             **STOCK),
    Scenario("stock-consumer", "100/s, then 1,000/s; a stock consumer of 200/s; capacity known",
             [offered(100, 15, 1000)], [t.peak(0.75), t.steady_rate(0.25, window=5), t.none_uncontrolled, t.work],
             capacity_in_rule=True, **STOCK),
    Scenario("stock-consumer-new", "1,000/s; a stock consumer of 200/s starts with the load", [offered(1000)],
             [t.peak(1), t.work], seconds=100, joins_with_load=True, **STOCK),
    hundredfold("hundredfold", 1, "guardian"),
    hundredfold("hundredfold-stock", 1, "StockConsumer", headline=True),
    known(SHORT_BURST, seconds=60),
    known(BURST_WHEN_IDLE, seconds=60),
    hundredfold("hundredfold-four", 4, "guardian"),
    hundredfold("hundredfold-four-stock", 4, "StockConsumer"),
    Scenario("hundredfold-streams", "50/s, then 10,000/s; a Streams app of 100/s; `max_age` 5 min; capacity known",
             [offered(50, 40, 10_000)], [t.peak(1), t.work],
             seconds=280, max_age=300, capacity={0: 100}, capacity_in_rule=True, consumer="StreamsApp"),
    Scenario("deploy", "40/s; a stock consumer of 200/s is away for 2 min", [offered(40)],
             [t.refused(0), t.work], seconds=185, **STOCK, **away(20, 140)),
    Scenario("deploy-busy", "190/s; a stock consumer of 200/s is away for 2 min", [offered(190)],
             [t.fresh_again(140, capacity=200, limit=1.5), t.work], seconds=330, **STOCK, **away(20, 140)),
    Scenario("rewind", "40/s; a stock consumer of 200/s is rewound by 8 min", [offered(40)],
             [t.refused(0), t.work], seconds=165, history=460, **STOCK,
             events={15: "stop_consumers", 20: "rewind", 21: "start_consumers"}, rejoin_at=25),
    # It takes up to 10 s to finish its last poll.
    Scenario("return-under-load", "300/s; a stock consumer of 50/s is away for 80 to 90 s", [offered(300)],
             [t.capacity_estimate(110, actual=50, tolerance=0.25), t.work],
             seconds=170, consumer="StockConsumer", capacity={0: 50}, **away(20, 110)),
]
# fmt: on

BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
