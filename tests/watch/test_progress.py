"""Verdicts are right however a consumer fetches and commits, and the throttle agrees with them."""

import os
import re
from random import Random

import pytest

from guardian.control.controller import Controller
from guardian.control.rules import Rule
from guardian.kafka.admin.members import Member
from guardian.watch.analysis import forecasts
from guardian.watch.analysis.checks import (
    DEFAULT_CRITICAL,
    DEFAULT_WARNING,
    CheckStatus,
    Thresholds,
    findings,
)
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.readings import Report, Totals
from guardian.watch.sample import Commit, GroupSample, LogOffsets, Problem, Sample, TopicSample
from guardian.watch.scope import Scope
from tests.watch.world import World

seeds = pytest.mark.parametrize("seed", range(20 * int(os.environ.get("TEST_SEEDS", "1"))))


def any_consumer(seed, load, **fixed):
    """A random consumer that started before the first sample. `load` is the traffic over its capacity."""
    random = Random(seed)
    drain = random.choice([40, 200, 5000])
    options = {
        "commit": random.choice([1, 5, 5, 30, 60, random.uniform(1, 60)]),
        "members": random.choice([1, 2, 4]),
        "partitions": random.choice([4, 8, 12]),
        "fetch": random.choice([None, 1000, 10_000]),
        "interval": random.choice([1, 2, 5]),
        "phase": random.random(),
        "joined": random.random() < 0.6,
    } | fixed
    joined = options.pop("joined")
    world = World(load * drain, drain, tick=0.25, **options)
    world.joined = joined
    world.run(random.choice([70, 300]), watched=False)
    return world


def protect(world):
    world.controller = Controller([Rule(group="g", topic="t", max_age=300)], "guardian")
    return world


def stopped(budget):
    return "finished nothing" in budget.reason


@seeds
def test_a_group_that_keeps_up_is_unknown_and_then_healthy(seed):
    world = protect(any_consumer(seed, 0.5))
    assert set(world.verdicts(2 * world.commit + 15)) <= {"unknown", "healthy"}
    assert world.verdicts(300) == ["healthy"]
    assert not any(budget.rate or stopped(budget) for budget in world.budgets)


@seeds
def test_a_group_that_is_steady_but_too_slow_is_falling_behind_and_the_throttle_agrees(seed):
    world = protect(any_consumer(seed, 2))
    early = set(world.verdicts(3 * world.commit + 40))
    # An empty group with old records is no_members until something commits for it.
    assert early <= {"unknown", "falling_behind"} | (set() if world.joined else {"no_members"})
    assert world.verdicts(500) == ["falling_behind"]
    assert world.readings[-1].drain_rate == pytest.approx(world.drain, rel=0.25)
    assert not any(map(stopped, world.budgets))
    assert world.budgets[-1].rate < world.produce


@seeds
def test_a_group_that_stops_is_found_by_the_verdict_and_the_throttle_alike(seed):
    world = protect(any_consumer(seed, Random(seed).choice([0.5, 2])))
    world.run(200)
    world.drain = 0
    expected = "stalled" if world.joined else "no_members"
    assert world.until(lambda reading: reading.verdict == expected) <= max(60, 2 * world.commit) + 20
    assert world.verdicts(100) == [expected]
    assert stopped(world.budgets[-1])


@seeds
def test_a_partition_that_sticks_while_its_member_keeps_up_is_named_with_its_own_lag(seed):
    world = protect(any_consumer(seed, 0.5, partitions=8))
    world.run(200)
    world.stuck = {1}
    reading = world.run(max(60, 2 * world.commit) + world.commit + 20)
    assert world.verdicts(100) == ["stalled"]
    assert reading.evidence.startswith("t/1 has stood at offset")
    assert [part.partition for part in reading.topics[0].partitions if part.stalled_for] == [1]
    assert not any(map(stopped, world.budgets))
    assert world.budgets[-1].rate is None


@seeds
def test_a_stuck_member_is_found_while_the_others_take_their_partitions_in_turn(seed):
    world = any_consumer(seed, 2, members=2, partitions=8, fetch=10_000, commit=5, joined=True)
    world.run(100)
    world.stuck = {1, 3, 5, 7}
    world._fetched[1].clear()
    reading = world.run(70)
    assert {part.partition for part in reading.topics[0].partitions if part.stalled_for} == world.stuck


@seeds
@pytest.mark.parametrize(("load", "verdict"), [(0.5, "healthy"), (2, "falling_behind")])
def test_gaps_in_the_samples_change_no_verdict(seed, load, verdict):
    world, random = any_consumer(seed, load), Random(seed)
    world.run(200)
    for unreadable in {"group"}, {0, 3}, {"topic"}, {"cluster"}:
        world.unreadable = unreadable
        assert set(world.verdicts(random.choice([5, 20, 90]))) <= {verdict, "unknown"}
        world.unreadable = set()
        assert set(world.verdicts(10)) <= {verdict, "unknown"}
        assert world.verdicts(40) == [verdict]


def test_consumers_that_were_cut_off_with_the_watcher_have_not_stalled():
    world = World(100, 1000, commit=5, interval=2)
    world.run(100)
    world.unreadable, world.drain = {"group"}, 0
    world.run(120)
    world.unreadable = set()
    verdicts = world.verdicts(4)
    world.drain = 1000
    assert "stalled" not in verdicts + world.verdicts(60)


def test_the_evidence_of_a_stall_counts_only_the_records_that_wait_there():
    world = World(400, 0, partitions=4)
    world.run(100, watched=False)
    world.drain, world.stuck = 400, {0}
    world.run(90)
    assert world.readings[-1].lag > 40_000
    assert re.match(r"t/0 has stood at offset 0 for \w+, and 19.0k records wait", world.readings[-1].evidence)


def test_a_share_groups_partitions_have_no_one_owner():
    world = World(500, 0, members=3, partitions=3, commit=5)
    world.kind = "share"
    world.run(100, watched=False)
    world.drain = 1000
    assert world.verdicts(40) == ["unknown", "catching_up"]
    assert world.readings[-1].owners() == {}
    world.drain = 0
    assert world.run(70).verdict == "stalled"


@pytest.mark.parametrize(("joined", "verdict"), [(True, "healthy"), (False, "rewound")])
def test_a_share_group_is_rewound_only_while_it_is_empty(joined, verdict):
    world = World(500, 1000)
    world.kind = "share"
    world.run(100)
    world.joined, drain, world.drain = joined, world.drain, 0
    world.commits[0] = Commit(world.commits[0].offset - 150)  # As after a failover, or a reset.
    world.run(1)
    world.joined, world.drain = True, drain
    assert world.run(20).verdict == verdict


@pytest.mark.parametrize(
    ("kind", "age", "verdict"),
    [("classic", 50, "unknown"), ("classic", 80, "no_members"), ("share", 5, "no_members")],
)
def test_one_sample_tells_an_abandoned_group_by_its_age_or_its_kind(kind, age, verdict):
    world = World(100, 0, window=1)
    world.joined, world.kind = False, kind
    world.run(age, watched=False)
    assert world.run(1).verdict == verdict


def test_a_group_whose_members_leave_under_watch_has_no_members_at_once():
    world = World(100, 1000)
    world.run(10)
    world.joined, world.drain = False, 0
    assert world.verdicts(100) == ["no_members"]


@pytest.mark.parametrize(("produce", "first"), [(0, "healthy"), (100, "unknown")])
def test_an_empty_group_that_never_commits_has_no_members_in_the_end(produce, first):
    world = World(produce, 0)
    world.joined, world.readable = False, False
    assert world.verdicts(80) == [first, "no_members"]


def readings_for(offsets, seconds):
    """A reading for each second. `offsets(now)` gives each partition's start, commit and end."""
    tracker, readings = Tracker(Scope(), 60), []
    for now in range(seconds):
        parts = dict(enumerate(offsets(now)))
        commits = {n: Commit(commit) for n, (_, commit, _) in parts.items() if commit is not None}
        logs = {n: LogOffsets(start, end, end) for n, (start, _, end) in parts.items()}
        group = GroupSample({"t": commits}, [Member("m", "client", "host", {"t": list(logs)})])
        sample = Sample(now, now, {"g": group}, {"t": TopicSample(len(logs), logs)})
        tracker.observe(sample)
        readings += tracker.report(sample).groups
    return readings


def test_a_quiet_partition_that_sticks_is_named_although_its_member_always_commits_late():
    def offsets(now):
        commit = now // 5 * 5
        return (0, 400 + 100 * commit, 1000 + 100 * now), (0, min(commit, 100) // 10, now // 10)

    readings = readings_for(offsets, 500)
    assert {reading.verdict for reading in readings[20:110]} == {"healthy"}
    assert all(reading.evidence.startswith("t/1 has stood") for reading in readings[400:])


@pytest.mark.parametrize("partitions", [12, 40])
def test_a_consumer_that_commits_one_whole_partition_at_a_time_has_not_stalled(partitions):
    def offsets(now):
        return [(0, 1000 * (now // 10 > number), 1000) for number in range(partitions)]

    verdicts = [reading.verdict for reading in readings_for(offsets, 10 * partitions + 5)]
    assert "stalled" not in verdicts
    assert verdicts[-1] == "healthy"


def test_idle_time_is_not_learned_as_the_commit_interval():
    def offsets(now):
        return [(0, min(max(now - 1, 0), 600) // 60 * 5, min(now, 600) // 60 * 5 + 1000 * max(now - 630, 0))]

    verdicts = [reading.verdict for reading in readings_for(offsets, 690)]
    assert set(verdicts[10:630]) == {"healthy"}
    assert "healthy" not in verdicts[650:]
    assert verdicts[-1] == "stalled"


def test_neither_a_deletion_nor_the_jump_over_it_is_drain():
    def offsets(now):
        return [(400 * (now >= 30), 10 * now + 60 * (now >= 35), 5000)]

    assert {reading.drain_rate for reading in readings_for(offsets, 60)} == {None, 10}


def test_a_partition_of_unknown_lag_keeps_the_groups_growth_from_being_negative():
    group = readings_for(lambda now: [(0, 150 * now, 10_000 + 100 * now), (0, None, 500)], 30)[-1]
    forecasts.add_up(totals := Totals(), group.topics)
    assert group.topics[0].partitions[0].growth == -50
    assert (group.growth, totals.growth) == (None, None)


def report_for(commits, logs, problems=()):
    sample = Sample(0, 0, {"g": GroupSample({"t": commits}, [])}, {"t": TopicSample(len(logs), logs)})
    sample.problems += problems
    tracker = Tracker(Scope(), 1)
    tracker.observe(sample)
    return tracker.report(sample)


def statuses(report, **limits):
    warning, critical = (
        (Thresholds(), Thresholds(**limits)) if limits else (DEFAULT_WARNING, DEFAULT_CRITICAL)
    )
    return {found.status for found in findings(Report(0, report.groups), warning, critical)}


def test_records_on_a_partition_with_no_commit_are_unknown_lag_and_pass_no_check():
    report = report_for(
        {0: Commit(10)}, {0: LogOffsets(0, 10, 10), 1: LogOffsets(0, 5000, 5000), 2: LogOffsets(7, 7, 7)}
    )
    (group,) = report.groups
    assert [part.lag for part in group.topics[0].partitions] == [0, None, 0]
    assert (group.lag, group.age) == (None, None)
    assert "no commit yet for t/1" in group.evidence
    assert statuses(report, lag=100) == {CheckStatus.UNKNOWN}
    assert statuses(report) == {CheckStatus.WARNING}


def test_a_topic_whose_commits_cannot_be_read_leaves_the_groups_lag_unknown():
    report = report_for({0: Commit(10)}, {0: LogOffsets(0, 10, 10)}, [Problem("denied", "g", "other")])
    assert report.groups[0].lag is None
    assert "Its commits on other could not be read" in report.groups[0].evidence
    assert statuses(report, lag=100) == {CheckStatus.UNKNOWN}


def test_a_young_record_is_not_the_age_of_a_group_whose_backlog_has_no_known_age():
    world = World(400, 0)
    world.readable, world.ends = False, [0, 0, 0, 10**6]
    world.run(1, watched=False)
    world.run(1)
    world.tracker.topic_states["t"].arrivals[3].backdate([])
    world.commits |= {number: Commit(150) for number in range(3)}
    reading = world.run(1)
    assert [part.age is None for part in reading.topics[0].partitions] == [False, False, False, True]
    assert reading.age is None
    assert statuses(Report(0, [reading]), age=1) == {CheckStatus.CRITICAL}


def test_the_throttle_sets_no_budget_for_a_partition_that_the_group_has_never_read():
    controller, budgets = Controller([Rule(group="g", topic="t", max_age=30)], "guardian"), []
    for now in range(200):
        topic = TopicSample(2, {0: LogOffsets(0, 10, 10), 1: LogOffsets(0, 100 * now, 100 * now)})
        budgets += controller.step(Sample(now, now, {"g": GroupSample({"t": {0: Commit(10)}})}, {"t": topic}))
    assert {budget.rate for budget in budgets} == {None}


def test_the_throttle_counts_what_waits_on_a_partition_whose_first_turn_has_not_come():
    controller, budgets = Controller([Rule(group="g", topic="t", max_age=30)], "guardian"), []
    for now in range(20):
        topic = TopicSample(2, {0: LogOffsets(0, 10**3, 10**3), 1: LogOffsets(0, 500 * now, 500 * now)})
        group = GroupSample({"t": {0: Commit(50 * now)}})
        budgets += controller.step(Sample(now, now, {"g": group}, {"t": topic}))
    assert budgets[-1].rate < 50
