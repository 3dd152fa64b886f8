"""The freshness scenarios, and harder ones, in simulation. `benchmarks.freshness` runs them on real Kafka."""

import math
import os
from dataclasses import replace
from random import Random
from statistics import mean, pstdev

import pytest

from tests.throttle.simulation.consumers import Group, stock
from tests.throttle.simulation.producers import FORGED_FROM, Load
from tests.throttle.simulation.runner import Scenario, Simulation

SETTLED = 60
DOUBLE_LOAD = [Load(1000)]
TENFOLD_FLOOD = [Load({0: 400, 30: 5000})]
SHORT_BURST = [Load({0: 300, 40: 1500, 43: 300})]
KNOWN = {"capacity": 200}
BOTH_CONSUMERS = pytest.mark.parametrize("consumer", [Group, stock], ids=["Guardian", "stock"])
PARTITION_CAPACITY = dict.fromkeys(range(8), 62)  # Each partition has a consumer of its own.


@pytest.fixture(params=range(int(os.environ.get("TEST_SEEDS", "1"))))
def run(request):
    return lambda loads, *groups, **options: Simulation(
        Scenario(loads, list(groups) or [Group()], seed=request.param, **options)
    ).run()


def relative_work(result):
    """Records handled, as a fraction of those handled with no throttle."""
    return result.handled / Simulation(replace(result.scenario, watchers=(), step=0.5)).run().handled


def test_without_a_watcher_an_overload_goes_stale(run):
    assert run(DOUBLE_LOAD, watchers=()).peak > 3.9


@pytest.mark.parametrize(
    ("loads", "group", "peak"),
    [
        pytest.param(DOUBLE_LOAD, Group(), 0.6, id="double-load"),
        pytest.param(TENFOLD_FLOOD, Group(), 1, id="tenfold-flood"),
        pytest.param([Load(400)], Group({0: 500, 30: 250}), 0.6, id="half-capacity"),
        pytest.param([Load(400)], Group({0: 500, 30: 50}), 1, id="tenth-capacity"),
        pytest.param(DOUBLE_LOAD, Group({0: 500, 60: 250}), 0.8, id="half-capacity-throttled"),
        pytest.param([Load(700), Load(300, mode="plain")], Group(), 0.8, id="some-plain-traffic"),
        pytest.param(DOUBLE_LOAD, Group(commit_every=5), 0.75, id="plain-consumer"),
        pytest.param(TENFOLD_FLOOD, Group(commit_every=5), 2.2, id="plain-consumer-flood"),
        pytest.param(DOUBLE_LOAD, Group(commit_every=5, members=4), 0.75, id="staggered-commits"),
        pytest.param(TENFOLD_FLOOD, Group(by_fetch=True), 1, id="one-partition-at-a-time"),
        pytest.param(
            DOUBLE_LOAD, Group(by_fetch=True, commit_every=5), 1, id="one-partition-at-a-time-slow-commits"
        ),
        pytest.param(
            DOUBLE_LOAD, Group(by_fetch=True, commit_every=5, joined=False), 1, id="manual-assignment"
        ),
        pytest.param(DOUBLE_LOAD, Group(latency=2), 0.6, id="long-handlers"),
        pytest.param([Load(1000, waits=True)], Group(), 0.6, id="producers-wait"),
        pytest.param([Load(10, random_arrivals=True)], Group(5), 0.8, id="low-rate"),
    ],
)
def test_an_overload_stays_fresh_and_consumers_stay_busy(run, loads, group, peak):
    result = run(loads, group)
    assert result.peak <= peak
    assert relative_work(result) >= 0.95


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("commit_every", [5, 7.5])
def test_an_overload_that_starts_with_the_watcher_stays_fresh_with_a_stock_consumer(commit_every, seed):
    """It commits in poll(), so a poll whose records take 2.5 s delays its commits by up to that."""
    group = Group(200, by_fetch=True, commit_every=commit_every)
    loads = [Load({0: 0, seed % 2: 600})]  # It starts just before the first sample, or just after.
    assert Simulation(Scenario(loads, [group], weights=(1,) * 6, seconds=50, seed=seed)).run().peak <= 1


def test_double_load_is_admitted_at_a_steady_rate(run):
    assert run(DOUBLE_LOAD).variation(SETTLED) <= 0.15


@pytest.mark.parametrize(
    ("loads", "group", "max_refused"),
    [
        pytest.param(SHORT_BURST, Group(), 0, id="short-burst"),
        pytest.param([Load(5, burst=(40, 500))], Group(), 0, id="burst-when-idle"),
        pytest.param([Load(300)], Group(down=(20, 25)), 0.01, id="consumer-restart"),
        pytest.param([Load(300)], Group(members=3, killed_at=20), 0.01, id="consumer-killed"),
        pytest.param([Load(300)], Group(retrying=(10, 70)), 0, id="failing-record"),
        pytest.param([Load(300)], Group(retrying=(10, 70), works_past_retry=False), 0, id="stuck-partition"),
        pytest.param(SHORT_BURST, Group(commit_every=5), 0, id="burst-between-slow-commits"),
        pytest.param(SHORT_BURST, Group(by_fetch=True), 0, id="burst-one-partition-at-a-time"),
        pytest.param([Load({0: 5, 30: 5000})], Group(10_000), 0, id="jump-within-capacity"),
        pytest.param([Load({0: 300, 70: 3000})], Group(10_000, latency=1.5), 0, id="long-handlers"),
        pytest.param([Load({0: 0, 30: 3000})], Group(10_000, latency=2), 0, id="long handlers, from idle"),
        pytest.param([Load({0: 0, 30: 1000})], Group(10_000, latency=4), 0, id="4 s handlers, from idle"),
        pytest.param([Load({0: 0, 30: 400})], Group(commit_every=5, by_fetch=True), 0, id="stock, from idle"),
        pytest.param([Load({0: 0, 30: 400})], stock(500), 0, id="polling, from idle"),
        pytest.param(SHORT_BURST, stock(500), 0, id="burst-between-polls"),
        pytest.param([Load(480, random_arrivals=True)], Group(), 0, id="just-within-capacity"),
    ],
)
@pytest.mark.parametrize("known", [False, True], ids=["", "with-credit"])
def test_a_load_that_consumers_can_absorb_is_not_refused(run, loads, group, max_refused, known):
    result = run(loads, group, seconds=90, rule={"capacity": group.capacity} if known else {})
    assert result.rate("refused") <= max_refused * result.rate("admitted")
    assert relative_work(result) >= 0.95


def test_refusals_stop_when_the_overload_ends(run):
    result = run([Load({0: 1000, 60: 200})])
    assert result.rate("refused", 50, 60) > 400
    assert result.rate("refused", 65) == 0
    assert result.budget(119).rate is None


def test_the_budget_follows_a_tenfold_rise_in_capacity(run):
    assert run([Load(3000)], Group({0: 500, 50: 5000})).rate("refused", 70) == 0


@pytest.mark.parametrize(
    ("rate", "speeds", "weights"),
    [
        pytest.param(450, PARTITION_CAPACITY, (7, *[1] * 7), id="hot-partition"),
        pytest.param(1000, PARTITION_CAPACITY, (3,) * 4 + (1,) * 4, id="half-of-partitions-hot"),
        pytest.param(1000, {0: 20}, (1,) * 8, id="slow-partition"),
    ],
)
def test_a_hot_or_slow_partition_tightens_the_budget(run, rate, speeds, weights):
    result = run([Load(rate)], Group(partition_capacity=speeds), weights=weights)
    assert result.peak <= 1
    assert result.rate("admitted", SETTLED) >= 0.9 * speeds[0] * sum(weights) / weights[0]
    assert "on partition" in result.budget(119).reason


def test_priorities_decide_who_gets_the_budget(run):
    result = run([Load(200, "critical"), Load(600), Load(600, "low")])
    critical, _, low = result.producers
    assert result.rate("refused", producers=[critical]) == 0
    assert result.rate("admitted", SETTLED, producers=[low]) <= 0.1 * result.rate("admitted", SETTLED)
    assert relative_work(result) >= 0.95


def test_critical_is_refused_only_where_the_rule_allows_it(run):
    loads = [Load(800, "critical"), Load(100)]
    result = run(loads)
    assert [round(result.rate("admitted", SETTLED, producers=[c]), -1) for c in result.producers] in (
        [800, 20],
        [800, 30],
    )  # Normal traffic keeps its minimum rate.
    assert run(loads, rule={"refuse_critical": True}).peak <= 0.6


@pytest.mark.parametrize("waits", [False, True])
def test_fair_shares_are_max_min(run, waits):
    result = run([Load(rate, waits=waits) for rate in (50, 500, 500, 5000)])
    small, *large = [result.rate("admitted", SETTLED, producers=[producer]) for producer in result.producers]
    assert small == pytest.approx(50, abs=0.02)
    assert max(large) <= 1.15 * min(large)
    assert relative_work(result) >= 0.95


def test_watcher_failover_leaves_no_gap_in_the_budget(run):
    result = run(DOUBLE_LOAD, watchers=((0, 60), (0, math.inf)))
    assert result.peak <= 1
    assert max(result.series("admitted", 30)) < 700


def test_a_restarted_watcher_does_not_lift_the_budget_under_heavy_overload(run):
    result = run(TENFOLD_FLOOD, watchers=((0, 70), (78, math.inf)))
    assert max(result.series("admitted", 60)) < 800


@pytest.mark.parametrize("seconds", [3, 30])
@pytest.mark.parametrize(
    "group",
    [Group(), Group(commit_every=5, members=4), Group(by_fetch=True, commit_every=5)],
    ids=["Guardian", "staggered-commits", "stock"],
)
def test_an_overload_stays_fresh_through_a_rolling_restart(run, group, seconds):
    unreadable = (0, 3, 6), "group", (1, 4, 7), "cluster"
    faults = [(50 + 45 * index, 50 + 45 * index + seconds, what) for index, what in enumerate(unreadable)]
    result = run([Load({0: 1000, 45: 5000})], group, faults=faults, seconds=230)
    assert result.peak <= 1
    assert result.rate("admitted", SETTLED) >= 450


@pytest.mark.parametrize("commit_every", [1, 5])
def test_a_fault_that_also_stops_the_consumers_adds_only_its_own_length_to_the_age(run, commit_every):
    group = Group(commit_every=commit_every, down=(60, 70))
    result = run([Load({0: 1000, 45: 5000})], group, faults=[(60, 70, "group")])
    assert result.peak <= 0.75
    assert result.rate("admitted", 100) == pytest.approx(500, rel=0.1)


def test_a_budget_expires_once_its_group_has_been_unreadable_for_a_minute(run):
    result = run(DOUBLE_LOAD, faults=[(40, math.inf, "group")], seconds=140)
    assert "cannot be read" in result.budget(95).reason
    assert result.rate("refused", 90, 100) > 400
    assert result.rate("refused", 130) == 0


def test_with_the_watcher_killed_producers_return_to_full_speed_gradually(run):
    result = run([Load(5000)], watchers=((0, 60),), seconds=100)
    assert result.rate("refused", 90) == 0
    assert any(800 < rate < 4000 for rate in result.series("admitted", 60))


@pytest.mark.parametrize("throttled_rate", [1000 / 30, 300])
def test_mostly_plain_traffic_does_not_starve_throttled_producers(run, throttled_rate):
    result = run([Load(throttled_rate), Load(1000 - throttled_rate, mode="plain")])
    assert result.rate("admitted", SETTLED, producers=result.producers[:1]) >= 0.45 * throttled_rate
    assert result.budget(119).uncontrolled == pytest.approx(1000 - throttled_rate, rel=0.1)
    assert "take no part" in result.budget(119).reason


def test_the_slowest_of_several_groups_sets_the_budget(run):
    result = run(DOUBLE_LOAD, Group(800), Group(250, name="search"))
    assert result.peak <= 0.6
    assert result.rate("admitted", SETTLED) == pytest.approx(250, rel=0.05)


@pytest.mark.parametrize(("rule", "process"), [("observe", "enforce"), ("enforce", "observe")])
def test_observing_refuses_nothing_and_counts_what_enforcing_would(run, rule, process):
    result = run([Load(1000, mode=process)], rule={"mode": rule})
    assert result.rate("refused") == 0
    assert result.rate("would_refuse", SETTLED) == pytest.approx(500, rel=0.1)


@pytest.mark.parametrize(("on_stall", "rate"), [("floor", 15), ("lift", 290)])
def test_a_group_that_stays_down_gets_a_grace_period_and_then_on_stall_applies(run, on_stall, rate):
    loads = [Load(290), Load(10, "critical")]
    result = run(loads, Group(down=(10, 90)), rule={"on_stall": on_stall, "stall_grace": 60}, seconds=170)
    normal, critical = result.producers
    assert result.rate("admitted", 10, 68) > 290
    assert result.rate("admitted", 75, 90, [normal]) == pytest.approx(rate, rel=0.35)
    assert result.rate("refused", producers=[critical]) == 0
    assert result.rate("refused", 150) == 0


def assert_steady(result):
    admitted = result.series("admitted", SETTLED)
    sums = [sum(admitted[start : start + 5]) for start in range(0, len(admitted), 5)]
    assert pstdev(sums) / mean(sums) <= 0.25
    assert not any("on partition" in budget.reason for at, budget in result.published if at > SETTLED)
    assert not any(budget.uncontrolled for _, budget in result.published)
    assert relative_work(result) >= 0.95


@pytest.mark.parametrize("members", [1, 4])
def test_a_stock_consumer_gets_a_steady_budget(run, members):
    result = run([Load({0: 100, 20: 1000})], stock(200, members=members), rule=KNOWN)
    assert result.peak <= 0.75
    assert_steady(result)


def test_a_new_stock_consumer_that_starts_with_the_overload_stays_fresh(run):
    result = run([Load({0: 0, 5.5: 1000})], stock(200, new=True, down=(0, 4)))
    assert result.peak <= 1
    assert_steady(result)


@BOTH_CONSUMERS
@pytest.mark.parametrize("producers", [1, 4])
def test_credit_holds_a_hundredfold_flood(run, consumer, producers):
    loads = [Load({0: 100 / producers, 20: 20_000 / producers})] * producers
    result = run(loads, consumer(200), rule=KNOWN, seconds=80)
    assert result.peak <= 1
    assert relative_work(result) >= 0.95


def test_credit_holds_a_hundredfold_flood_on_a_streams_app(run):
    loads, rule = [Load({0: 100, 100: 20_000})], KNOWN | {"max_age": 300}
    assert run(loads, stock(200, commit_every=30), rule=rule, seconds=400, step=0.25).peak <= 1


@BOTH_CONSUMERS
@pytest.mark.parametrize("rule", [{}, {"capacity": 300}], ids=["unknown", "told-wrong"])
def test_a_capacity_that_was_measured_holds_the_next_flood(run, consumer, rule):
    result = run([Load({0: 400, 40: 50, 100: 20_000})], consumer(200), rule=rule, seconds=130)
    assert result.budget(99).rate is None
    assert result.peak <= 1


def test_a_capacity_that_is_too_low_rises_with_the_drain_rate(run):
    assert run([Load({0: 100, 20: 400, 40: 1000})], Group(5000), rule=KNOWN, seconds=70).rate("refused") == 0


@pytest.mark.parametrize(("consumer", "seconds"), [(Group, 10), (stock, 25)], ids=["Guardian", "stock"])
def test_a_capacity_from_a_slowdown_is_soon_outgrown(run, consumer, seconds):
    result = run([Load({0: 100, 60: 20, 150: 3000})], consumer({0: 5000, 20: 50, 70: 5000}), seconds=190)
    assert result.rate("refused", 150 + seconds) == 0


def test_a_harmless_burst_does_not_cut_off_a_lower_priority(run):
    loads = [Load(100, burst=(20, 3000)), Load(50, "low")]
    assert run(loads, rule={"capacity": 500}, seconds=40).rate("refused") == 0


def test_a_released_producer_is_throttled_beside_a_new_one(run):
    result = run(
        [Load({0: 50, 20: 500}, knows_credit=knows) for knows in (False, True)], Group(200), rule=KNOWN
    )
    old, new = (result.rate("admitted", SETTLED, producers=[each]) for each in result.producers)
    assert old == pytest.approx(new, rel=0.05)
    assert result.peak <= 0.75


@BOTH_CONSUMERS
@pytest.mark.parametrize("rule", [{}, KNOWN], ids=["unknown", "known"])
@pytest.mark.parametrize(
    "routine", [{"down": (30, 150)}, {"down": (30, 36), "rewind": (33, 2400)}], ids=["deploy", "rewind"]
)
def test_a_backlog_that_drains_by_itself_costs_no_refusal(run, consumer, rule, routine):
    result = run(
        [Load(40, random_arrivals=True)], consumer(200, **routine), rule=rule, history=2400, seconds=190
    )
    assert result.rate("refused") == 0


@BOTH_CONSUMERS
def test_a_busy_group_is_soon_fresh_again_after_a_deploy(run, consumer):
    result = run([Load(190)], consumer(200, down=(30, 150)), seconds=330)
    stale_until = max(second for second, age in result.groups[0].ages.items() if age > 30)
    assert stale_until - 150 <= 1.5 * 120 * 190 / 200


@BOTH_CONSUMERS
def test_capacity_is_measured_truly_when_a_group_returns(run, consumer):
    result = run([Load(300)], consumer(50, down=(30, 110)), seconds=170)
    reasons = [budget.reason for at, budget in result.published if at > 110 and "can take" in budget.reason]
    assert len(reasons) > 40
    assert all(37.5 <= int(reason.split("can take ")[1].split("/")[0]) <= 62.5 for reason in reasons)


@pytest.mark.parametrize("leaves", [27, 30, 33])  # Once two commits have measured it.
def test_a_stock_consumers_last_commit_does_not_inflate_its_capacity(run, leaves):
    result = run([Load(300)], stock(50, down=(leaves, 110)), seconds=130)
    reasons = [
        budget.reason for at, budget in result.published if at > leaves and "can take" in budget.reason
    ]
    assert max(int(reason.split("can take ")[1].split("/")[0]) for reason in reasons) <= 62.5


@pytest.mark.parametrize("real", ["normal", "low"])
@pytest.mark.parametrize(
    "forgers",
    [
        pytest.param([Load(0, "critical", forged={"admitted": 500})], id="critical"),
        pytest.param([Load(0, "critical", forged={"refused": 500, "waited": 1})], id="critical-refused"),
        pytest.param([Load(0, forged={"refused": 500})] * 10, id="many-refused"),
        pytest.param([Load(0, forged={"admitted": 40, "refused": 500})] * 10, id="many-admitted"),
    ],
)
def test_demand_that_the_log_does_not_bear_out_takes_nothing_from_others(run, real, forgers):
    result = run([Load(100, real), *forgers], Group(50), seconds=70)
    assert min(result.series("admitted", FORGED_FROM)) >= 35
    assert result.rate("admitted", FORGED_FROM) == pytest.approx(50, rel=0.1)
    assert result.peak <= 0.6


def test_forged_demand_does_not_lift_the_budget(run):
    result = run([Load(100)] * 4 + [Load(0, "low", forged={"admitted": 500})], Group(200), seconds=70)
    assert max(result.series("admitted", FORGED_FROM)) <= 250


def run_random(seed, load, producers=None, offered=None):
    """The load jumps from half of capacity to a multiple of it, which is drawn from the range `load`."""
    random = Random(seed)
    producers = producers or round(10 ** random.uniform(0, 1.7))
    offered, load = offered or 10 ** random.uniform(2.5, 5), random.uniform(*load)
    sizes = [random.paretovariate(1.5) for _ in range(producers)]
    rates = [offered * size / sum(sizes) for size in sizes]
    loads = [
        Load({0: rate / load / 2, 10: rate}, random.choice(["normal", "low"]), random_arrivals=True)
        for rate in rates
    ]
    group = Group(
        offered / load,
        members=random.choice([1, 2, 4]),
        commit_every=random.choice([0.5, 1, 1, 5 if load < 3 else 1]),
        latency=random.uniform(0, 0.3),
    )
    weights = (1,) * random.choice([4, 8, 24])
    return Simulation(Scenario(loads, [group], weights=weights, seconds=60, seed=seed)).run()


@pytest.mark.parametrize(
    ("seed", "size"), [*((seed, ()) for seed in range(20)), (20, (1000, 100_000)), (21, (1000, 1000))]
)
def test_random_overloads_stay_fresh_and_consumers_stay_busy(seed, size):
    result = run_random(seed, (1.2, 10), *size)
    assert result.peak <= 1
    assert result.handled >= 0.95 * 55 * result.scenario.groups[0].capacity


@pytest.mark.parametrize("seed", range(15))
def test_random_loads_within_capacity_are_never_refused(seed):
    assert run_random(seed, (0.5, 0.95)).rate("refused") == 0
