"""One verdict for a group, which changes only when the facts do."""

import random
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.watch.oneshot import may_have_stalled
from guardian.watch.readings import Report
from guardian.watch.sample import Commit
from tests.watch.world import World


@settings(max_examples=30)
@given(
    commit=st.sampled_from([1, 4.9, 5, 30]),
    members=st.integers(1, 3),
    phase=st.floats(0, 1),
    backlog=st.sampled_from([0, 40]),
    interval=st.sampled_from([1, 2, 5]),
)
def test_lag_that_only_rises_between_commits_is_steady(commit, members, phase, backlog, interval):
    world = World(500, 0, commit=commit, members=members, phase=phase, interval=interval)
    world.run(backlog, watched=False)
    world.drain = 500
    assert set(world.verdicts(2 * commit + 10)) <= {"unknown", "healthy"}
    assert world.verdicts(200) == ["healthy"]


def test_lag_that_climbs_with_one_dip_is_growing():
    world = World(1000, 500, commit=5)
    world.run(60)
    world.drain = 3000
    verdicts = world.verdicts(2)
    world.drain = 500
    assert verdicts == world.verdicts(100) == ["falling_behind"]


def test_a_deficit_of_one_percent_shows_in_the_end():
    assert World(1000, 990, interval=2).verdicts(1000) == ["unknown", "healthy", "falling_behind"]


def test_an_overload_and_its_recovery_change_the_verdict_once_each():
    world = World(400, 500, commit=5, interval=2)
    world.run(100)
    world.produce = 1000
    assert world.verdicts(100) == ["healthy", "falling_behind"]
    world.produce = 200
    assert world.verdicts(400) == ["falling_behind", "catching_up", "healthy"]


@pytest.mark.parametrize("commit", [1, 5, 30])
@pytest.mark.parametrize("level", [0, 200])
def test_a_backlog_is_not_healthy_while_it_turns(commit, level):
    world = World(1500, 500, commit=commit, interval=2, tick=0.25)
    world.run(200)
    verdicts = []
    for produce, seconds in (500, level), (400, 150), (500, level), (600, 150):
        world.produce = produce
        verdicts += world.verdicts(seconds)
    assert [each for each, _ in groupby(verdicts)] == ["falling_behind", "catching_up", "falling_behind"]


@pytest.mark.parametrize(("produce", "verdict"), [(1000, "falling_behind"), (0, "catching_up")])
def test_a_standing_backlog_that_moves_to_a_new_level_is_soon_healthy_again(produce, verdict):
    world = World(500, 0, commit=5, interval=2, tick=0.25)
    world.run(1000, watched=False)
    world.drain = 500
    world.run(100)
    world.produce = produce
    assert world.run(30).verdict == verdict
    world.produce = 500
    assert world.verdicts(140) == [verdict, "healthy"]


def test_a_group_that_reads_with_a_fixed_delay_never_falls_behind_for_long():
    """As on a retry topic. Its backlog follows the traffic, so it changes direction all the time."""
    world, rng = World(500, 0, partitions=1, commit=5, interval=2, tick=0.5), random.Random(1)
    rates = [500 * rng.gauss(1, 0.2) for _ in range(360)]
    for world.produce, world.drain in zip(rates, [0, 0, 0, *rates], strict=False):
        world.run(10)
    verdicts = [reading.verdict for reading in world.readings[100:]]
    longest = max(len(list(run)) for verdict, run in groupby(verdicts) if verdict == "falling_behind")
    assert longest * world.interval < 120  # No notice is sent.


def test_a_group_that_stops_is_stalled_and_its_restart_is_seen_at_once():
    world = World(400, 1000)
    world.run(100)
    world.drain = 0
    assert world.verdicts(200) == ["healthy", "falling_behind", "stalled"]
    assert (world.readings[-1].drain_rate, world.readings[-1].growth) == (0, pytest.approx(400, rel=0.01))
    world.drain = 1000
    assert world.run(5).verdict == "catching_up"


@pytest.mark.parametrize("drain", [400, 2000])
def test_one_stuck_partition_of_fifty_is_named(drain):
    world = World(500, drain, partitions=50)
    world.run(10)
    world.stuck = {17}
    reading = world.run(70)
    assert reading.verdict == "stalled"
    assert reading.evidence.startswith("t/17 has stood at offset")


def test_a_backlog_with_a_stuck_partition_has_no_time_to_drain():
    world = World(100, 0)
    world.run(1000, watched=False)
    world.drain, world.stuck = 400, {0}
    reading = world.run(70)
    assert (reading.verdict, reading.growth < 0, reading.time_to_drain) == ("stalled", True, None)


def test_a_group_that_commits_once_a_minute_is_not_stalled():
    world = World(100, 1000, commit=60, interval=2)
    assert world.verdicts(700) == ["unknown", "healthy"]


def one_shot(world):
    """Samples as `guardian lag` does by default. Returns the verdict, and the seconds that it took."""
    began, first = world.now, Report(0, [world.run(world.interval)])
    world.run(10.5)
    while may_have_stalled(first, Report(0, world.readings[-1:])):
        assert world.now - began < 80
        world.run(1)
    return world.readings[-1].verdict, world.now - began


@pytest.mark.parametrize("phase", [0.05, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("commit", [5, 30, 60])
def test_a_one_shot_command_does_not_take_rare_commits_for_a_stall(commit, phase):
    world = World(100, 50, commit=commit, phase=phase, members=2, interval=0.5, window=10.5)
    world.run(300, watched=False)
    verdict, seconds = one_shot(world)
    assert verdict in ("unknown", "falling_behind")
    assert seconds <= max(commit, 11) + 1.5


@pytest.mark.parametrize(
    ("age", "drain", "stuck", "verdict", "seconds"),
    [(50, 0, set(), "unknown", 11), (80, 0, set(), "stalled", 78), (80, 1000, {1}, "stalled", 11)],
)
def test_a_one_shot_command_waits_only_while_a_stall_is_in_doubt(age, drain, stuck, verdict, seconds):
    world = World(100, drain, commit=5, interval=0.5, window=10.5)
    world.stuck = stuck
    world.run(age, watched=False)
    assert one_shot(world) == (verdict, pytest.approx(seconds, abs=2))


def test_a_one_shot_command_does_not_take_a_rebalance_for_a_stall():
    world = World(100, 50, commit=60, phase=0.05, interval=0.5, window=10.5)
    world.run(300, watched=False)
    world.run(30)
    world.subscribed = "another"  # As in a rebalance, nobody is assigned this topic.
    assert world.verdicts(2) == ["unknown"]


def test_a_standing_backlog_is_falling_behind_only_past_max_age():
    for max_age, verdict in (60, "healthy"), (20, "falling_behind"):
        world = World(500, 0, max_age=max_age)
        world.run(40, watched=False)
        world.drain = 500
        assert world.run(30).verdict == verdict


def test_a_rewind_is_named_and_makes_no_rate():
    world = World(500, 1000)
    world.run(100)
    world.positions = [0] * 4
    assert world.verdicts(90)[-2:] == ["rewound", "catching_up"]
    assert all(0 <= (reading.drain_rate or 0) < 1100 for reading in world.readings)


@pytest.mark.parametrize("joined", [True, False])
def test_a_skip_to_the_end_makes_no_rate(joined):
    world = World(1000, 100 if joined else 0)
    world.joined = joined
    world.run(300)
    world.positions = list(world.ends)
    world.commits = {number: Commit(int(end)) for number, end in enumerate(world.ends)}
    world.run(30)
    assert max(reading.drain_rate or 0 for reading in world.readings) < 120


def test_a_recreated_topic_restarts_the_history_even_if_its_offsets_are_higher():
    world = World(100, 200)
    world.run(30)
    world.topic_id, world.ends, world.positions = "second", [10**6] * 4, [10**6] * 4
    world.commits = dict.fromkeys(range(4), Commit(10**6))
    world.run(30)
    assert max(reading.produce_rate or 0 for reading in world.readings) < 110
    assert world.readings[-1].drain_rate == pytest.approx(100, rel=0.05)


def test_a_consumer_that_commits_without_joining_gets_a_verdict_from_its_rates():
    world = World(1000, 500)
    world.joined = False
    assert world.run(10).verdict == "falling_behind"
    world.drain = 0
    assert world.verdicts(100) == ["falling_behind", "no_members"]


def test_an_open_transaction_is_never_a_stall():
    world = World(100, 1000, partitions=1)
    world.run(20)
    world.stable = {0: int(world.ends[0])}
    assert world.verdicts(200) == ["healthy"]
    assert "An open transaction holds back 20.0k records of t/0" in world.readings[-1].evidence


def test_deleting_what_was_just_committed_is_no_loss():
    world = World(100, 1000, partitions=1)
    for _ in range(30):
        world.run(1, watched=False)
        world.starts[0] = int(world.ends[0])  # The commit that allowed it came just after the sample's.
        world.readings.append(world.read())
    assert "losing_data" not in {reading.verdict for reading in world.readings[1:]}


def test_a_first_commit_that_leaves_no_lag_is_healthy():
    world = World(0, 0)
    world.ends, world.commits = [10] * 4, {}
    assert world.run(3).verdict == "unknown"
    world.commits = dict.fromkeys(range(4), Commit(10))
    assert world.verdicts(5) == ["healthy"]


def test_a_consumer_that_reads_uncommitted_records_is_stalled_despite_an_open_transaction():
    world = World(100, 0, partitions=1)
    world.run(10, watched=False)
    world.stable, world.commits = {0: 100}, {0: Commit(500)}
    assert world.run(100).verdict == "stalled"


@pytest.mark.parametrize(("commit", "backlog", "max_age"), [(30, 0, 20), (5, 27, 30), (5, 30, 30)])
def test_an_age_that_crosses_max_age_between_commits_does_not_flap(commit, backlog, max_age):
    world = World(500, 0, commit=commit, max_age=max_age, interval=2)
    world.run(backlog, watched=False)
    world.drain = 500
    world.run(100)
    assert len(world.verdicts(200)) == 1


def test_a_second_stall_is_seen_soon_after_a_long_first():
    world = World(10, 100, interval=2)
    for drain, seconds in (100, 20), (0, 600), (100, 2), (0, 170):
        world.drain = drain
        reading = world.run(seconds)
    assert reading.verdict == "stalled"


def test_a_last_offset_that_cannot_be_read_is_no_stall_and_has_no_age():
    world = World(0, 0, partitions=1)
    world.ends, world.commits, world.readable = [4], {0: Commit(3)}, False
    reading = world.run(200)
    assert (reading.verdict, reading.lag, reading.age) == ("healthy", 1, None)


def test_commits_left_on_a_topic_that_no_member_reads_are_named():
    world = World(100, 0)
    world.subscribed = "another"
    assert world.run(100).evidence.startswith("No member reads t.")
