"""The freshness scenarios, and harder ones, in simulation. `benchmarks.freshness` runs them on real Kafka."""

import math
import os
from dataclasses import replace
from random import Random

import pytest

from tests.throttle.simulation.callers import Source
from tests.throttle.simulation.consumers import Group
from tests.throttle.simulation.world import Scenario, World

SETTLED = 60
OVERLOAD = [Source(1000)]
SPIKE = [Source({0: 400, 30: 5000})]
BURST = [Source({0: 300, 40: 1500, 43: 300})]
SEPARATE = dict.fromkeys(range(8), 62)  # Each partition has a consumer of its own.


@pytest.fixture(params=range(int(os.environ.get("TEST_SEEDS", "1"))))
def run(request):
    return lambda sources, *groups, **options: World(
        Scenario(sources, list(groups) or [Group()], seed=request.param, **options)
    ).run()


def work(world):
    """What the consumers did, against what they do with no throttle."""
    return world.handled / World(replace(world.scenario, watchers=(), step=0.5)).run().handled


def test_without_a_watcher_an_overload_goes_stale(run):
    assert run(OVERLOAD, watchers=()).peak > 3.9


@pytest.mark.parametrize(
    ("sources", "group", "peak"),
    [
        pytest.param(OVERLOAD, Group(), 0.6, id="F1"),
        pytest.param(SPIKE, Group(), 1, id="F2"),
        pytest.param([Source(400)], Group({0: 500, 30: 250}), 0.6, id="F3"),
        pytest.param([Source(400)], Group({0: 500, 30: 50}), 1, id="F4"),
        pytest.param(OVERLOAD, Group({0: 500, 60: 250}), 0.8, id="F5"),
        pytest.param([Source(700), Source(300, mode="plain")], Group(), 0.8, id="F13"),
        pytest.param(OVERLOAD, Group(commit_every=5), 0.75, id="F14a"),
        pytest.param(SPIKE, Group(commit_every=5), 2.2, id="F14b"),
        pytest.param(OVERLOAD, Group(commit_every=5, members=4), 0.75, id="members commit apart"),
        pytest.param(SPIKE, Group(by_fetch=True), 1, id="partitions take turns"),
        pytest.param(OVERLOAD, Group(by_fetch=True, commit_every=5), 1, id="turns and slow commits"),
        pytest.param(OVERLOAD, Group(by_fetch=True, commit_every=5, joined=False), 1, id="no members"),
        pytest.param(OVERLOAD, Group(latency=2), 0.6, id="long handlers"),
        pytest.param([Source(1000, waits=True)], Group(), 0.6, id="callers wait"),
        pytest.param([Source(10, uneven=True)], Group(5), 0.8, id="a trickle"),
    ],
)
def test_an_overload_stays_fresh_and_consumers_stay_busy(run, sources, group, peak):
    world = run(sources, group)
    assert world.peak <= peak
    assert work(world) >= 0.95


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("commit_every", [5, 7.5])
def test_an_overload_that_starts_with_the_watcher_stays_fresh_with_a_stock_consumer(commit_every, seed):
    """It commits in poll(), so a poll whose records take 2.5 s delays its commits by up to that."""
    group = Group(200, by_fetch=True, commit_every=commit_every)
    assert World(Scenario([Source(600)], [group], weights=(1,) * 6, seconds=50, seed=seed)).run().peak <= 1


def test_f1_the_admitted_rate_is_steady(run):
    assert run(OVERLOAD).variation(SETTLED) <= 0.15


@pytest.mark.parametrize(
    ("sources", "group", "part"),
    [
        pytest.param(BURST, Group(), 0, id="F6a"),
        pytest.param([Source(5, burst=(40, 500))], Group(), 0, id="F6b"),
        pytest.param([Source(300)], Group(away=(20, 25)), 0.01, id="F7a"),
        pytest.param([Source(300)], Group(members=3, killed_at=20), 0.01, id="F7b"),
        pytest.param([Source(300)], Group(held=(10, 70)), 0, id="F10"),
        pytest.param([Source(300)], Group(held=(10, 70), passes_held=False), 0, id="a stuck partition"),
        pytest.param(BURST, Group(commit_every=5), 0, id="a burst between slow commits"),
        pytest.param(BURST, Group(by_fetch=True), 0, id="a burst taken in turns"),
        pytest.param([Source({0: 5, 30: 5000})], Group(10_000), 0, id="a jump within capacity"),
        pytest.param([Source({0: 300, 70: 3000})], Group(10_000, latency=1.5), 0, id="long handlers"),
        pytest.param([Source(480, uneven=True)], Group(), 0, id="just within capacity"),
    ],
)
def test_nothing_is_refused_without_need(run, sources, group, part):
    world = run(sources, group, seconds=90)
    assert world.rate("refused") <= part * world.rate("admitted")
    assert work(world) >= 0.95


def test_f8_refusals_end_with_the_overload(run):
    world = run([Source({0: 1000, 60: 200})])
    assert world.rate("refused", 50, 60) > 400
    assert world.rate("refused", 65) == 0
    assert world.budget(119).rate is None


def test_the_budget_follows_a_tenfold_rise_in_capacity(run):
    assert run([Source(3000)], Group({0: 500, 50: 5000})).rate("refused", 70) == 0


@pytest.mark.parametrize(
    ("rate", "speeds", "weights"),
    [
        pytest.param(450, SEPARATE, (7, *[1] * 7), id="F9"),
        pytest.param(1000, SEPARATE, (3,) * 4 + (1,) * 4, id="half of them hot"),
        pytest.param(1000, {0: 20}, (1,) * 8, id="one slow"),
    ],
)
def test_a_hot_or_slow_partition_tightens_the_budget(run, rate, speeds, weights):
    world = run([Source(rate)], Group(partition_capacity=speeds), weights=weights)
    assert world.peak <= 1
    assert world.rate("admitted", SETTLED) >= 0.9 * speeds[0] * sum(weights) / weights[0]
    assert "on partition" in world.budget(119).reason


def test_f11_the_budget_goes_by_priority(run):
    world = run([Source(200, "critical"), Source(600), Source(600, "low")])
    critical, _, low = world.callers
    assert world.rate("refused", callers=[critical]) == 0
    assert world.rate("admitted", SETTLED, callers=[low]) <= 0.1 * world.rate("admitted", SETTLED)
    assert work(world) >= 0.95


def test_critical_is_refused_only_where_the_rule_allows_it(run):
    sources = [Source(800, "critical"), Source(100)]
    world = run(sources)
    assert [round(world.rate("admitted", SETTLED, callers=[c]), -1) for c in world.callers] in (
        [800, 20],
        [800, 30],
    )  # The floor stays open.
    assert run(sources, rule={"refuse_critical": True}).peak <= 0.6


@pytest.mark.parametrize("waits", [False, True])
def test_f12_shares_are_max_min_fair(run, waits):
    world = run([Source(rate, waits=waits) for rate in (50, 500, 500, 5000)])
    small, *large = [world.rate("admitted", SETTLED, callers=[caller]) for caller in world.callers]
    assert small == pytest.approx(50, abs=0.02)
    assert max(large) <= 1.15 * min(large)
    assert work(world) >= 0.95


def test_f15_a_standby_takes_over_without_a_gap(run):
    world = run(OVERLOAD, watchers=((0, 60), (0, math.inf)))
    assert world.peak <= 1
    assert max(world.series("admitted", 30)) < 700


def test_a_restarted_watcher_does_not_open_a_topic_under_heavy_overload(run):
    world = run(SPIKE, watchers=((0, 70), (78, math.inf)))
    assert max(world.series("admitted", 60)) < 800


@pytest.mark.parametrize("seconds", [3, 30])
@pytest.mark.parametrize(
    "group",
    [Group(), Group(commit_every=5, members=4), Group(by_fetch=True, commit_every=5)],
    ids=["Guardian", "members commit apart", "stock"],
)
def test_an_overload_stays_fresh_through_a_rolling_restart(run, group, seconds):
    unreadable = (0, 3, 6), "group", (1, 4, 7), "cluster"
    faults = [(50 + 45 * turn, 50 + 45 * turn + seconds, what) for turn, what in enumerate(unreadable)]
    world = run([Source({0: 1000, 45: 5000})], group, faults=faults, seconds=230)
    assert world.peak <= 1
    # A stock consumer's budget swings, and the one that stays through a fault may be a low one.
    assert world.rate("admitted", SETTLED) >= (325 if group.by_fetch else 450)


@pytest.mark.parametrize("commit_every", [1, 5])
def test_a_fault_that_also_stops_the_consumers_adds_only_its_own_length_to_the_age(run, commit_every):
    group = Group(commit_every=commit_every, away=(60, 70))
    world = run([Source({0: 1000, 45: 5000})], group, faults=[(60, 70, "group")])
    assert world.peak <= 0.75
    assert world.rate("admitted", 100) == pytest.approx(500, rel=0.1)


def test_a_budget_expires_once_its_group_has_been_unreadable_for_a_minute(run):
    world = run(OVERLOAD, faults=[(40, math.inf, "group")], seconds=140)
    assert "cannot be read" in world.budget(95).reason
    assert world.rate("refused", 90, 100) > 400
    assert world.rate("refused", 130) == 0


def test_f16_without_a_watcher_producers_return_to_full_speed_by_degrees(run):
    world = run([Source(5000)], watchers=((0, 60),), seconds=100)
    assert world.rate("refused", 90) == 0
    assert any(800 < rate < 4000 for rate in world.series("admitted", 60))


@pytest.mark.parametrize("own", [1000 / 30, 300])
def test_f17_those_who_take_part_do_not_pay_for_those_who_do_not(run, own):
    world = run([Source(own), Source(1000 - own, mode="plain")])
    assert world.rate("admitted", SETTLED, callers=world.callers[:1]) >= 0.45 * own
    assert world.budget(119).uncontrolled == pytest.approx(1000 - own, rel=0.1)
    assert "take no part" in world.budget(119).reason


def test_the_slowest_of_several_groups_sets_the_budget(run):
    world = run(OVERLOAD, Group(800), Group(250, name="search"))
    assert world.peak <= 0.6
    assert world.rate("admitted", SETTLED) == pytest.approx(250, rel=0.05)


@pytest.mark.parametrize(("rule", "process"), [("observe", "enforce"), ("enforce", "observe")])
def test_observing_refuses_nothing_and_counts_what_enforcing_would(run, rule, process):
    world = run([Source(1000, mode=process)], rule={"mode": rule})
    assert world.rate("refused") == 0
    assert world.rate("would_refuse", SETTLED) == pytest.approx(500, rel=0.1)


@pytest.mark.parametrize(("on_stall", "rate"), [("floor", 15), ("lift", 290)])
def test_a_group_that_stays_down_has_its_grace_and_then_the_rule_decides(run, on_stall, rate):
    sources = [Source(290), Source(10, "critical")]
    world = run(sources, Group(away=(10, 90)), rule={"on_stall": on_stall}, seconds=170)
    normal, critical = world.callers
    assert world.rate("admitted", 10, 68) > 290
    assert world.rate("admitted", 75, 90, [normal]) == pytest.approx(rate, rel=0.35)
    assert world.rate("refused", callers=[critical]) == 0
    assert world.rate("refused", 150) == 0


def random_world(seed, load, producers=None, offered=None):
    """`load` is a range for offered / capacity, which is reached in one step from half of capacity."""
    random = Random(seed)
    producers = producers or round(10 ** random.uniform(0, 1.7))
    offered, load = offered or 10 ** random.uniform(2.5, 5), random.uniform(*load)
    sizes = [random.paretovariate(1.5) for _ in range(producers)]
    rates = [offered * size / sum(sizes) for size in sizes]
    sources = [
        Source({0: rate / load / 2, 10: rate}, random.choice(["normal", "low"]), uneven=True)
        for rate in rates
    ]
    group = Group(
        offered / load,
        members=random.choice([1, 2, 4]),
        commit_every=random.choice([0.5, 1, 1, 5 if load < 3 else 1]),
        latency=random.uniform(0, 0.3),
    )
    weights = (1,) * random.choice([4, 8, 24])
    return World(Scenario(sources, [group], weights=weights, seconds=60, seed=seed)).run()


@pytest.mark.parametrize(
    ("seed", "size"), [*((seed, ()) for seed in range(20)), (20, (1000, 100_000)), (21, (1000, 1000))]
)
def test_random_overloads_stay_fresh_and_consumers_stay_busy(seed, size):
    world = random_world(seed, (1.2, 10), *size)
    assert world.peak <= 1
    assert world.handled >= 0.95 * 55 * world.scenario.groups[0].capacity


@pytest.mark.parametrize("seed", range(15))
def test_random_loads_within_capacity_are_never_refused(seed):
    assert random_world(seed, (0.5, 0.95)).rate("refused") == 0
