"""Rates, ages and forecasts under known loads."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.control.controller import Controller
from guardian.control.rules import Rule
from guardian.watch.analysis.topic_state import FirstRecord
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.sample import Commit, Retention
from guardian.watch.scope import Scope
from tests.watch.world import World, erratic_samples


@settings(max_examples=30)
@given(
    commit=st.sampled_from([0.5, 1, 3, 5]),
    members=st.integers(1, 4),
    phase=st.floats(0, 1),
    drain=st.integers(100, 500),
)
def test_growth_is_within_five_percent_however_the_commits_fall(commit, members, phase, drain):
    world = World(1000, drain, commit=commit, members=members, phase=phase, interval=2)
    world.run(70)
    for _ in range(10):
        assert world.run(2).growth == pytest.approx(1000 - drain, rel=0.05)


@pytest.mark.parametrize("phase", [0.01, 0.3, 0.5, 0.99])
def test_ten_seconds_give_the_rates_of_a_group_that_commits_every_five(phase):
    world = World(1000, 500, commit=5, members=2, phase=phase, interval=0.2, window=10.5)
    world.run(20, watched=False)
    reading = world.run(10.6)
    assert reading.drain_rate == pytest.approx(500, rel=0.05)
    assert reading.verdict == "falling_behind"


def test_one_commit_gives_no_drain_rate():
    world = World(commit=5, interval=0.2)
    world.run(20, watched=False)
    reading = world.run(4)
    assert reading.produce_rate == pytest.approx(1000, rel=0.02)
    assert (reading.drain_rate, reading.growth, reading.verdict) == (None, None, "unknown")


def test_partitions_taken_in_turn_add_up_and_are_not_stalled():
    world = World(1000, 500, partitions=8, turn_seconds=4, interval=0.2, window=10.5)
    world.run(200, watched=False)
    reading = world.run(10.6)
    assert reading.drain_rate == pytest.approx(500, rel=0.05)
    assert reading.verdict == "falling_behind"


def test_the_capacity_needed_and_the_skew():
    world = World(1000, 500)
    reading = world.run(60)
    assert reading.capacity_needed == pytest.approx(2.1, abs=0.05)
    assert "needs 2.1x today's drain rate" in reading.evidence
    assert reading.skew == pytest.approx(1, abs=0.01)
    world = World(400, 1000)
    world.stuck = {0}
    assert world.run(60).skew == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    ("produce", "drain", "max_age"), [(1000, 500, 30), (1000, 800, 120), (1000, 100, 60)]
)
def test_the_forecast_of_max_age_comes_true(produce, drain, max_age):
    world = World(produce, drain, max_age=max_age)
    forecast = world.run(20).time_to_max_age
    assert forecast == pytest.approx(world.until(lambda reading: reading.age >= max_age), rel=0.15)
    assert world.run(2).time_to_max_age == 0


def test_the_forecast_of_draining_comes_true():
    world = World(500, 0)
    world.run(100, watched=False)
    world.drain = 1000
    reading = world.run(20)
    assert reading.verdict == "catching_up"
    assert reading.time_to_drain == pytest.approx(world.until(lambda later: later.lag < 600), rel=0.15)


def test_the_member_with_the_longest_backlog_decides_the_time_to_drain():
    world = World(200, 400, partitions=2, members=2)
    world.ends = [90_000, 10_000]
    assert world.run(20).time_to_drain == pytest.approx(880, rel=0.05)


def test_the_forecasts_of_retention_by_time_and_by_size_come_true():
    world = World()
    world.retention = Retention(seconds=100)
    forecast = world.run(30).time_to_loss
    assert forecast == pytest.approx(world.until(lambda reading: reading.age >= 100), rel=0.15)

    world = World()
    world.retention = Retention(bytes=20_000 * 100, segment_bytes=100_000)
    forecast = world.run(30).time_to_loss
    assert forecast == pytest.approx(world.until(lambda reading: reading.lag >= 4 * 20_000), rel=0.15)


def test_a_group_that_keeps_pace_has_no_forecasts():
    world = World(1000, 2000, commit=5, max_age=30)
    world.retention = Retention(3600, 10**9)
    world.run(15)
    world.run(100)
    assert {(each.time_to_max_age, each.time_to_loss) for each in world.readings[15:]} == {(None, None)}


def test_records_finished_beyond_a_gap_count_as_drained():
    world = World(300, 0, partitions=1)
    for _ in range(100):
        world.commits[0] = Commit(0, max(0, int(world.ends[0]) - 1))
        reading = world.run(1)
    assert reading.drain_rate == pytest.approx(300, rel=0.02)
    assert reading.lag <= 302
    assert reading.age == pytest.approx(100, abs=1)
    assert reading.verdict == "healthy"
    assert "An unfinished record holds the commit of t/0" in reading.evidence


def test_without_reading_records_the_age_is_estimated_from_offsets():
    exact, unreadable = World(), World()
    unreadable.readable = False
    for world in exact, unreadable:
        world.run(40, watched=False)
    for seconds in 10, 600:  # First from before the watch began, then from within it.
        truth, estimate = exact.run(seconds), unreadable.run(seconds)
        assert (truth.age_estimated, estimate.age_estimated) == (False, True)
        assert estimate.age == pytest.approx(truth.age, rel=0.02)


@pytest.mark.parametrize("shift", [None, -3 * 365 * 86400, 3 * 365 * 86400, 300])
def test_a_missing_or_wrong_timestamp_gives_an_age_that_is_right_or_unknown(shift):
    world = World()
    world.timestamp_of = lambda written: shift and written + shift
    world.run(10, watched=False)
    assert world.run(1).age is None
    reading = world.run(60)
    assert reading.age == pytest.approx(world.now - world.written(world.commits[0].offset), abs=1)
    assert reading.age_estimated


def test_a_backfill_that_arrives_under_watch_is_dated_by_its_arrival():
    world = World()
    world.timestamp_of = lambda written: written - 7200
    assert world.run(60).age == pytest.approx(30, abs=2)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["load", "reset", "recreate", "expire", "leave", "hold", "stick", "unreadable"]),
            st.integers(0, 2000),
            st.integers(1, 12),
        ),
        max_size=8,
    )
)
def test_whatever_happens_no_reading_is_negative(events):
    world = World(partitions=2, window=10, max_age=20)
    world.retention = Retention(100, 10**6, 10, 10**5)
    for event, number, seconds in events:
        if event == "load":
            world.produce, world.drain = number, number * 7 % 2000
        elif event == "reset":
            world.positions[0] = number
            world.commits[0] = Commit(number, number % 3)
        elif event == "recreate":
            world.ends, world.starts, world.stable, world.topic_id = [0, 0], [0, 0], {}, str(world.now)
        elif event == "expire":
            world.starts[1] = int(world.stable.get(1, world.ends[1]))
        elif event == "hold":
            world.stable = {} if world.stable else {1: int(world.ends[1])}
        elif event == "stick":
            world.stuck ^= {number % 2}
        elif event == "leave":
            world.joined = not world.joined
        else:
            world.readable = not world.readable
        world.run(seconds)
    for group in world.readings:
        assert group.evidence.endswith(".")
        for reading in group, *group.topics[0].partitions:
            assert (
                min(x or 0 for x in (reading.lag, reading.age, reading.produce_rate, reading.drain_rate)) >= 0
            )
        assert min(x or 0 for x in (group.time_to_drain, group.time_to_max_age, group.time_to_loss)) >= 0


@pytest.mark.parametrize("seed", range(40))
def test_erratic_samples_raise_nothing_and_give_no_negative_rate_or_capacity(seed):
    random = Random(seed)
    tracker = Tracker(Scope(max_age={"*": 30}), random.choice([0, 1, 10, 60]))
    controller = Controller([Rule(group="*", topic="*", max_age=random.choice([2, 10, 30]))], "guardian")
    for sample in erratic_samples(random, 150):
        for budget in controller.step(sample):
            assert 0 <= (budget.rate or 0) < 1e12
            assert "can take -" not in budget.reason
        tracker.observe(sample)
        for name, topic_state in tracker.topic_states.items():
            topic_state.retention = Retention(100, random.choice([None, 0, 1000]), 10, 100)
            for group in sample.groups.values():
                for number, offset in topic_state.unread(group.commits.get(name, {})):
                    record = FirstRecord(offset, sample.at, 10, sample.wall - 100 * random.random())
                    aborted = FirstRecord(topic_state.topic.logs[number].stable, sample.at)
                    if random.random() < 0.5:
                        topic_state.add_first_record(
                            number, offset, aborted if random.random() < 0.1 else record
                        )
        for group in tracker.report(sample).groups:
            parts = [part for topic in group.topics for part in topic.partitions]
            assert all(min(each.produce_rate or 0, each.drain_rate or 0) >= 0 for each in (group, *parts))
            assert (group.capacity_needed or 0) >= 0
            if any(part.lag is None for part in parts):
                assert group.lag != 0
                assert group.growth is None or group.growth > 0
