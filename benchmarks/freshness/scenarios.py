"""The loads and their targets. Times are seconds from the load's start, and rates are records a second."""

from dataclasses import dataclass, field, replace

from benchmarks.freshness import targets as t

SECONDS = 120
MAX_AGE = 30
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
    plain_producer: bool = False  # confluent-kafka alone, with no throttle
    hot_share: float = 0  # the fraction of records that goes to partition 0


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str = field(repr=False)
    loads: list[Load]
    targets: list[t.Target] = field(repr=False)
    capacity: Steps = field(default_factory=lambda: {0: 500})  # of the group, split among its live members
    by_partition: bool = False  # `capacity` applies to each partition instead
    consumers: int = 1
    plain_consumer: bool = False  # confluent-kafka alone, committing every 5 s
    failing: tuple[float, float] | None = None  # (start, end) of the time in which one record fails
    events: dict[float, str] = field(default_factory=dict)  # {time: name of a method of `run.Run`}
    rejoin_at: float = 0  # restarted consumers wait until this time to join
    watchers: int = 1
    switch: bool = field(default=False, repr=False)  # also run it behind the on/off switch
    baseline: str = field(default="", repr=False)  # another scenario whose unthrottled run this one shares


def offered(*steps: float, **options) -> Load:
    """`offered(400, 30, 5000)` is 400/s, and from 30 s on 5,000/s."""
    return Load(dict(zip((0, *steps[1::2]), steps[::2], strict=True)), **options)


# fmt: off
DOUBLE_LOAD = Scenario("double-load", "1,000/s offered", [offered(1000)],
                       [t.peak(0.6), t.steady_rate(0.15), t.work], switch=True)
TENFOLD_FLOOD = Scenario("tenfold-flood", "400/s, then 5,000/s", [offered(400, 30, 5000)],
                         [t.peak(1), t.work], switch=True)

SCENARIOS = [
    DOUBLE_LOAD,
    TENFOLD_FLOOD,
    Scenario("half-capacity", "400/s; capacity halves", [offered(400)],
             [t.peak(0.6), t.work], capacity={0: 500, 30: 250}, switch=True),
    Scenario("tenth-capacity", "400/s; capacity falls to a tenth", [offered(400)],
             [t.peak(1), t.work], capacity={0: 500, 30: 50}, switch=True),
    Scenario("half-capacity-throttled", "1,000/s; capacity halves while throttled", [offered(1000)],
             [t.peak(0.8), t.work], capacity={0: 500, 60: 250}, switch=True),
    Scenario("short-burst", "300/s with 3 s at 1,500/s", [offered(300, 40, 1500, 43, 300)],
             [t.refused(0), t.work]),
    Scenario("burst-when-idle", "5/s with one burst of 500", [offered(5, 40, 50_005, 40.01, 5)],
             [t.refused(0), t.work]),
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
             [offered(700), offered(300, plain_producer=True)],
             [t.peak(0.8), t.work], baseline=DOUBLE_LOAD.name),
    replace(DOUBLE_LOAD, name="plain-consumer", title="1,000/s; a plain consumer commits every 5 s",
            targets=[t.peak(0.75), t.work], plain_consumer=True),
    replace(TENFOLD_FLOOD, name="plain-consumer-flood",
            title="400/s, then 5,000/s; a plain consumer commits every 5 s",
            targets=[t.peak(None), t.work], plain_consumer=True),
    Scenario("watcher-failover", "1,000/s; the active one of two watchers is killed", [offered(1000)],
             [t.peak(1), t.no_budget_gap(60), t.work],
             watchers=2, events={60: "kill_watcher"}, baseline=DOUBLE_LOAD.name),
    Scenario("watcher-killed", "1,000/s; the only watcher is killed", [offered(1000)],
             [t.refusals_end(60, within=30), t.work], events={60: "kill_watcher"}, baseline=DOUBLE_LOAD.name),
    # Kafka cannot tell 29 plain producers from one that sends as much, so they are one process.
    Scenario("mostly-plain-traffic", "1,000/s from 30 producers, of which 29 are plain",
             [offered(1000 / 30), offered(1000 * 29 / 30, plain_producer=True)],
             [t.keeps_rate(0, 0.4), t.reports_uncontrolled(1, 0.25), t.work], baseline=DOUBLE_LOAD.name),
]
# fmt: on

BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
