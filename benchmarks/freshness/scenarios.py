"""The loads and their targets. Times are seconds from the load's start, and rates are records a second."""

from dataclasses import dataclass, field, replace

from benchmarks.freshness import targets as t

SECONDS = 120
MAX_AGE = 30
PARTITIONS = 8

Steps = dict[float, float]  # from this time on, this rate


def rate_at(steps: Steps, at: float) -> float:
    return steps[max(start for start in steps if start <= max(at, 0))]


def total(steps: Steps, until: float) -> float:
    ends = [*list(steps)[1:], until]
    return sum(
        rate * max(min(end, until) - start, 0) for (start, rate), end in zip(steps.items(), ends, strict=True)
    )


@dataclass(frozen=True)
class Load:
    """One producer process. It offers its records on time, and never waits or offers a refused one again."""

    rate: Steps
    priority: str = "normal"
    takes_part: bool = True
    hot: float = 0  # the share that goes to partition 0


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str = field(repr=False)
    loads: list[Load]
    targets: list[t.Target] = field(repr=False)
    capacity: Steps = field(default_factory=lambda: {0: 500})  # of the group, split among its live members
    by_partition: bool = False  # the capacity is each partition's
    consumers: int = 1
    plain_consumer: bool = False  # confluent-kafka alone, committing every 5 s
    failing: tuple[float, float] | None = None  # one record fails from, until
    events: dict[float, str] = field(default_factory=dict)  # methods of `run.Run`
    back_at: float = 0  # consumers that were started again join no sooner
    watchers: int = 1
    gate: bool = field(default=False, repr=False)  # also run it behind the on/off gate
    baseline: str = field(default="", repr=False)  # the row whose unthrottled run is the same as this one's


def offered(*steps: float, **options) -> Load:
    """`offered(400, 30, 5000)` is 400/s, and from 30 s on 5,000/s."""
    return Load(dict(zip((0, *steps[1::2]), steps[::2], strict=True)), **options)


F1 = Scenario("F1", "1,000/s offered", [offered(1000)], [t.peak(0.6), t.steady(0.15), t.work], gate=True)
F2 = Scenario("F2", "400/s, then 5,000/s", [offered(400, 30, 5000)], [t.peak(1), t.work], gate=True)

# fmt: off
SCENARIOS = [
    F1,
    F2,
    Scenario("F3", "400/s; capacity halves", [offered(400)], [t.peak(0.6), t.work],
             capacity={0: 500, 30: 250}, gate=True),
    Scenario("F4", "400/s; capacity falls to a tenth", [offered(400)], [t.peak(1), t.work],
             capacity={0: 500, 30: 50}, gate=True),
    Scenario("F5", "1,000/s; capacity halves while throttled", [offered(1000)], [t.peak(0.8), t.work],
             capacity={0: 500, 60: 250}, gate=True),
    Scenario("F6a", "300/s with 3 s at 1,500/s", [offered(300, 40, 1500, 43, 300)], [t.refused(0), t.work]),
    Scenario("F6b", "5/s with one burst of 500", [offered(5, 40, 50_005, 40.01, 5)], [t.refused(0), t.work]),
    Scenario("F7a", "300/s; consumers away for 5 s", [offered(300)], [t.refused(0.01), t.work],
             events={40: "stop_consumers", 41: "start_consumers"}, back_at=45),
    Scenario("F7b", "300/s; one of three consumers killed", [offered(300)], [t.refused(0.01), t.work],
             consumers=3, events={30: "kill_consumer"}),
    Scenario("F8", "1,000/s, then 200/s", [offered(1000, 60, 200)],
             [t.released(60, within=5), t.work_until(60)]),
    Scenario("F9", "450/s, half to one partition; each drains 62/s", [offered(450, hot=0.5)], [t.peak(1)],
             capacity={0: 62}, by_partition=True),
    Scenario("F10", "300/s; one record fails for 60 s", [offered(300)], [t.refused(0), t.work],
             failing=(30, 90)),
    Scenario("F11", "200/s critical, 600/s normal, 600/s low",
             [offered(200, priority="critical"), offered(600), offered(600, priority="low")],
             [t.spared(0, "critical"), t.share(2, "low", 0.1), t.work]),
    Scenario("F12", "four processes offer 50, 500, 500 and 5,000/s",
             [offered(50), offered(500), offered(500), offered(5000)],
             [t.spared(0, "small"), t.even([1, 2, 3], 0.15), t.work]),
    Scenario("F13", "1,000/s, 300 of them from a plain producer",
             [offered(700), offered(300, takes_part=False)], [t.peak(0.8), t.work], baseline="F1"),
    replace(F1, name="F14a", title="F1, plain consumer that commits every 5 s", plain_consumer=True,
            targets=[t.peak(0.75), t.work]),
    replace(F2, name="F14b", title="F2, plain consumer that commits every 5 s", plain_consumer=True,
            targets=[t.peak(None), t.work]),
    Scenario("F15", "F1 with two watchers; the active one is killed", [offered(1000)],
             [t.peak(1), t.budget_holds(60), t.work], watchers=2, events={60: "kill_watcher"}, baseline="F1"),
    Scenario("F16", "F1; the only watcher is killed", [offered(1000)], [t.released(60, within=30), t.work],
             events={60: "kill_watcher"}, baseline="F1"),
    # Kafka cannot tell 29 plain producers from one that sends as much, so they are one process.
    Scenario("F17", "F1 from 30 producers, of which one takes part",
             [offered(1000 / 30), offered(1000 * 29 / 30, takes_part=False)],
             [t.keeps(0, 0.4), t.reports_uncontrolled(1, 0.25), t.work], baseline="F1"),
]
# fmt: on

BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
