"""The failure policy with default settings, on a simulated clock. `OUTAGE_SECONDS=3600` makes outages an hour long."""

import asyncio
import logging
import os
import random
from collections import Counter

import pytest

from guardian import App
from tests.failures.simulation import Event, Simulation, traffic

OUTAGE = int(os.environ.get("OUTAGE_SECONDS", 200))  # Longer than `give_up_after`.
LOAD = OUTAGE // 4  # For how long records come.
KEYS = pytest.mark.parametrize("keys", [50, None], ids=["50 keys", "distinct keys"])


class BillingError(Exception):
    pass


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "guardian")


def down(error, start, end):
    def work(event, now):
        if start <= now < end:
            raise error

    return work


def rejects(error):
    def work(event, now):
        if event.kind == "bad" and error is not TimeoutError:
            raise error
        return 3600 if event.kind == "bad" else 0

    return work


def assert_waited_out(simulation, end):
    assert not simulation.dead_letters()
    assert not simulation.left()
    assert max(event.handled for event in simulation.events if event.started < end) < end + 15
    assert max(Counter(int(at) for at in simulation.retries if 15 <= at < end).values()) < 10
    assert simulation.most_in_flight <= 10_000


@KEYS
@pytest.mark.parametrize(
    ("error", "ignored"),
    [
        (ConnectionError, 0),
        (ConnectionError, 0.2),
        (ConnectionError, 0.98),
        (BillingError, 0),
        (BillingError, 0.2),
    ],
)
def test_an_outage_is_waited_out(keys, error, ignored):
    end = 5 + OUTAGE
    fills_the_limit = 45 / (1 - ignored)  # Later records would not be read.
    events = traffic(min(fills_the_limit, end if OUTAGE > 1000 else LOAD), keys, ignored=ignored)
    simulation = Simulation(events, down(error, 5, end)).run(end + 20 + len(events) / 1000)
    assert_waited_out(simulation, end)
    hold = simulation.holds[end - 1]
    assert (hold.error_class, round(hold.seconds, -1)) == (error.__name__, OUTAGE)
    assert simulation.holds[-1] is None


@pytest.mark.parametrize("keys", [10, 50])
@pytest.mark.parametrize("backlog", [False, True], ids=["live", "backlog"])
def test_an_unknown_outage_does_not_hide_behind_keys_that_need_no_downstream(keys, backlog):
    events = [
        Event(0 if backlog else n / 300, n % keys, "healthy" if n % 5 else "ignored") for n in range(20_000)
    ]
    assert_waited_out(Simulation(events, down(BillingError, 2, 205)).run(260), 205)


@pytest.mark.parametrize("count", [600, 3000])
@pytest.mark.parametrize("gap", [0, 0.1, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_it_when_partitions_are_fetched_one_after_another(count, gap, seed):
    keys = random.Random(seed).sample(range(1000), 50)
    events = [
        Event(keys[n % 50] % 3 * gap, keys[n % 50], "healthy" if n % 5 else "ignored") for n in range(count)
    ]
    simulation = Simulation(events, down(BillingError, 0, 15)).run(35)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("ignored", "handled")}


@pytest.mark.parametrize(("keys", "ignored"), [(2, 1), (4, 1), (5, 2)])
def test_an_unknown_outage_of_up_to_three_keys_costs_each_one_dead_letter_at_most(keys, ignored):
    events = [Event(n / 20, n % keys, "ignored" if n % keys < ignored else "healthy") for n in range(1200)]
    simulation = Simulation(events, down(BillingError, 2, 60)).run(80)
    assert max(Counter(event.key for event in simulation.dead_letters()).values(), default=0) <= 1
    assert simulation.holds[59].error_class == "BillingError"
    assert not simulation.left()


def test_runs_of_bad_records_on_four_keys_of_seven_do_not_hold_for_ever():
    def is_bad(key, index):
        return key < 4 and 10 + 3 * key <= index < 22

    events = [Event(n, n % 7, "bad" if is_bad(n % 7, n // 7) else "healthy") for n in range(900)]
    simulation = Simulation(events, rejects(BillingError)).run(910)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "dead letter")}


def test_bad_records_on_a_topic_of_three_keys_are_set_aside_in_seconds():
    events = traffic(100, 3, rate=10, bad=0.01) + traffic(5, 3, rate=10, start=100)
    simulation = Simulation(events, rejects(BillingError)).run(110)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "dead letter")}
    assert max(event.dead_lettered - event.at for event in simulation.dead_letters()) < 10


@KEYS
@pytest.mark.parametrize("ignored", [0, 0.2])
def test_successes_before_an_outage_are_no_evidence_against_a_record_that_had_failed_once(keys, ignored):
    unlucky = Event(1, -1, "unlucky")

    def work(event, now):
        if (event is unlucky and now < 15) or 4 <= now < 15:
            raise BillingError

    events = [unlucky, *traffic(8, keys, rate=100, ignored=ignored)]
    simulation = Simulation(events, work, backoff=3, max_backoff=3, attempts=4).run(30)
    assert not simulation.dead_letters()
    assert not simulation.left()


def test_an_outage_splits_no_batch():
    simulation = Simulation(traffic(40, None), down(ConnectionError, 5, 60), batch=200, concurrency=2).run(90)
    assert_waited_out(simulation, 60)


def test_a_downstream_that_fails_most_calls_at_random_costs_no_dead_letter():
    def work(event, now):
        if now < 40 and random.random() < 0.8:
            raise BillingError

    simulation = Simulation(traffic(40, None, rate=100), work).run(60)
    assert simulation.outcomes() == {("healthy", "handled"): 4000}


@KEYS
@pytest.mark.parametrize(
    ("error", "share"), [(KeyError, 0.01), (BillingError, 0.01), (TimeoutError, 0.01), (KeyError, 0.3)]
)
def test_bad_records_are_set_aside_while_the_rest_keep_their_speed(keys, error, share):
    events = traffic(LOAD, keys, bad=share) + traffic(25, None, rate=20, start=LOAD, seed=1)
    simulation = Simulation(events, rejects(error), timeout=0.25).run(LOAD + 30)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "dead letter")}
    assert max(event.dead_lettered - event.at for event in simulation.dead_letters()) < 60
    healthy = [event for event in events if event.kind == "healthy"]
    assert sum(30 < e.handled <= LOAD for e in healthy) > 0.9 * sum(30 < e.at <= LOAD for e in healthy)
    assert not any(hold and hold.stuck for hold in simulation.holds)


@pytest.mark.parametrize(("error", "share"), [(BillingError, 0.01), (BillingError, 0.1), (KeyError, 0.3)])
def test_bad_records_that_block_every_key_of_a_backlog_are_not_taken_for_an_outage(error, share):
    events = [Event(0, event.key, event.kind) for event in traffic(30, 50, bad=share)]
    simulation = Simulation(events + traffic(25, None, rate=50, start=200), rejects(error)).run(230)
    assert sum(not event.started or event.started > 200 for event in events) < 0.02 * len(events)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "dead letter")}


@pytest.mark.parametrize("keys", [1, 50, None], ids=["one key", "50 keys", "distinct keys"])
@pytest.mark.parametrize("count", [200, 5000])
@pytest.mark.parametrize("error", [KeyError, BillingError])
def test_a_run_of_bad_records_does_not_keep_healthy_ones_waiting(keys, count, error):
    bad = [Event(1, -1 - n % (keys or count), "bad", partition=0) for n in range(count)]
    healthy = traffic(40, keys and 50, start=4)
    simulation = Simulation(bad + healthy, rejects(error)).run(50)
    assert max(event.started - event.at for event in healthy) < 10
    assert len(simulation.dead_letters()) >= (30 if keys == 1 else 200)
    assert all(event.handled for event in healthy)


@KEYS
@pytest.mark.parametrize("error", [KeyError, BillingError])
@pytest.mark.parametrize("start", [0, 5], ids=["from the start", "later"])
def test_when_every_record_fails_none_is_given_up_and_the_way_out_is_named(keys, error, start):
    simulation = Simulation(traffic(40, keys), down(error, start, 600)).run(640)
    assert_waited_out(simulation, 600)
    hold = simulation.holds[start + 30]
    assert hold.stuck
    assert f"--dead-letter-on {error.__name__}" in hold.advice


@pytest.mark.parametrize("how", ["option", "command"])
def test_dead_letter_on_needs_no_other_records_success(how):
    app, options = App("billing"), {"dead_letter_on": BillingError} if how == "option" else {}
    if how == "command":
        app.dead_letter_on("billing.BillingError")
    simulation = Simulation(traffic(2, 50), down(BillingError, 0, 600), app=app, **options).run(30)
    assert simulation.outcomes() == {("healthy", "dead letter"): 600}
    assert {event.tries for event in simulation.events} == {5}


def test_wait_on_spends_no_attempt_however_many_others_succeed():
    simulation = Simulation(traffic(10, None, bad=0.01), rejects(KeyError), wait_on=KeyError).run(300)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "left")}


def test_records_alone_on_a_silent_topic_go_after_their_attempts_but_only_three_in_a_row():
    events = [Event(20 * n, n, "bad") for n in range(5)]
    simulation = Simulation([*events, Event(300, 9)], rejects(KeyError)).run(330)
    assert [event.dead_lettered - event.at < 10 for event in events] == [True] * 3 + [False] * 2
    assert [event.tries for event in events[:3]] == [5] * 3
    assert simulation.holds[299].stuck
    assert not simulation.left()


def test_a_lone_unknown_error_is_given_up_once_until_something_succeeds():
    first, second = Event(0, 1, "bad"), Event(0, 1, "bad")
    simulation = Simulation([first, second, Event(1000, 2)], rejects(BillingError)).run(1100)
    assert 180 < first.dead_lettered < 191
    assert 1000 < second.dead_lettered < 1011
    assert [simulation.holds[at].stuck for at in (100, 900)] == [False, True]


def test_a_record_that_still_fails_once_the_rest_have_recovered_is_at_fault():
    def work(event, now):
        down(BillingError, 0, 60)(event, now)
        rejects(BillingError)(event, now)

    simulation = Simulation(traffic(5, None, bad=0.01), work).run(120)
    assert set(simulation.outcomes()) == {("healthy", "handled"), ("bad", "dead letter")}


@pytest.mark.parametrize("concurrency", [1, 16])
def test_retries_that_hang_leave_workers_for_untried_records(concurrency):
    def work(event, now):
        return 3600 if event.kind == "bad" else None

    bad, healthy = (
        [Event(0, -n, "bad") for n in range(1, 2 * concurrency)],
        traffic(60, None, rate=0.2, start=10),
    )
    Simulation(bad + healthy, work, timeout=3, wait_on=TimeoutError, concurrency=concurrency).run(80)
    assert max(event.started - event.at for event in healthy[2:]) < (3.2 if concurrency == 1 else 1)


@pytest.mark.parametrize("keys", [4, 10, 50])
def test_the_last_calls_to_time_out_after_an_outage_are_not_taken_for_lone_bad_records(keys):
    def work(event, now):
        return 3600 if 2 <= now < 250 else 0

    simulation = Simulation(traffic(10, keys, rate=50), work, timeout=20).run(330)
    assert simulation.outcomes() == {("healthy", "handled"): 500}


@KEYS
def test_an_unknown_outage_does_not_hide_behind_a_partition_that_needs_no_downstream(keys):
    events = traffic(100, keys, rate=100, ignored=0.2)
    for event in events:
        event.partition = 2 if event.kind == "ignored" else event.key % 2
    simulation = Simulation(events, down(BillingError, 2, 100), max_in_flight=300).run(130)
    assert not simulation.dead_letters()
    assert not simulation.left()


@pytest.mark.parametrize("recovery", [1, 3, 5])
def test_a_short_recovery_is_no_evidence_in_the_next_outage(recovery):
    def work(event, now):
        down(BillingError, 2, 30)(event, now)
        down(BillingError, 30 + recovery, 80)(event, now)

    assert Simulation(traffic(40, 10, rate=100), work).run(110).outcomes() == {("healthy", "handled"): 4000}


@pytest.mark.parametrize("cause", ["connection", "output"])
def test_an_outage_of_one_partition_leaves_the_others_their_speed(cause):
    def work(event, now):
        if cause == "output":
            simulation.app.produce(f"out-{event.partition}")
        elif event.partition == 0:
            raise ConnectionError

    simulation = Simulation(traffic(30, None), work)
    simulation.missing_topics.add("out-0")
    simulation.run(33)
    assert max(event.handled - event.at for event in simulation.events if event.partition) < 3
    assert max(Counter(int(at) for at in simulation.retries if at > 20).values()) < 10
    assert simulation.holds[-1].fault == "downstream"


def test_a_hook_that_hangs_blocks_no_key():
    app = App("billing")

    @app.on_dead_letter
    async def hang(record, error):
        await asyncio.sleep(3600)

    assert not Simulation(traffic(10, 50, bad=0.03), rejects(KeyError), app=app).run(15).left()


def test_a_consumer_stays_stuck_while_its_failing_records_expire(monkeypatch):
    simulation = Simulation(traffic(70, 50, rate=50), down(KeyError, 0, 600), expire_after=25)
    monkeypatch.setattr("time.time", lambda: simulation.now())
    assert all(hold and hold.stuck for hold in simulation.run(60).holds[25:])
