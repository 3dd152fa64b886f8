"""Properties of the failure policy: alone, and in the engine over outages, ignored records, bad records and keys."""

import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.consume.failures.breaker import Breaker, RetryBudget
from guardian.consume.failures.diagnosis import Failure
from guardian.consume.failures.policy import FailurePolicy
from tests.failures.simulation import Simulation, traffic

RECORDS = st.integers(0, 11)


class BillingError(Exception):
    pass


@pytest.fixture(autouse=True, scope="module")
def quiet():
    logging.disable(logging.ERROR)
    yield
    logging.disable(logging.NOTSET)


def fail(policy, record, fault, now):
    if retry := policy.failing.get(record):
        policy.starting(retry, now)
    return policy.failed(record, Failure(fault, "Error", "Error"), now)


@given(
    st.lists(
        st.tuples(RECORDS, st.sampled_from(["success", "downstream", "record", "unknown"])), max_size=200
    ),
    st.integers(1, 5),
)
def test_a_record_is_given_up_only_after_its_attempts_and_never_for_its_downstream(steps, attempts):
    policy = FailurePolicy(attempts, 180, int, lambda: 12)
    for now, (record, outcome) in enumerate(steps):
        if outcome == "success":
            policy.succeeded([record], now * 10)
        elif (retry := fail(policy, record, outcome, now * 10)).given_up:
            assert outcome != "downstream"
            assert retry.tries >= attempts
        assert len(policy.failing) <= 12


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["record", "unknown"])), max_size=300),
    st.integers(1, 5),
)
def test_while_nothing_succeeds_at_most_three_records_are_given_up_and_one_more_by_time(steps, attempts):
    policy, heads, given_up = FailurePolicy(attempts, 180, int, lambda: 100), list(range(6)), []
    for now, (key, fault) in enumerate(steps):
        if fail(policy, heads[key], fault, now * 60).given_up:
            given_up.append(fault)
            heads[key] += 6
    assert given_up.count("record") <= 3
    assert given_up.count("unknown") <= 1


@settings(max_examples=15)
@given(
    keys=st.sampled_from([30, 200, None]),
    outage=st.one_of(
        st.tuples(st.just(ConnectionError), st.floats(0, 0.98)),
        st.tuples(st.just(BillingError), st.floats(0, 0.3)),
    ),
    bad=st.one_of(
        st.tuples(st.just(KeyError), st.floats(0, 0.2)), st.tuples(st.just(BillingError), st.floats(0, 0.03))
    ),
    start=st.floats(0, 8),
    length=st.sampled_from([0.3, 4, 200]),
    options=st.fixed_dictionaries(
        {"concurrency": st.sampled_from([2, 16]), "max_in_flight": st.sampled_from([200, 10_000])}
    ),
    seed=st.integers(0, 1000),
)
def test_only_bad_records_become_dead_letters_and_all_others_are_handled_in_order(
    keys, outage, bad, start, length, options, seed
):
    (outage_error, ignored), (bad_error, share) = outage, bad

    def work(event, now):
        if start <= now < start + length:
            raise outage_error
        if event.kind == "bad":
            raise bad_error

    events = traffic(12, keys, rate=60, seed=seed, ignored=ignored, bad=share * (1 - ignored))
    events += traffic(40, None, rate=10, start=12 + length, seed=seed + 1)
    simulation = Simulation(events, work, **options).run(length + 70)
    assert set(simulation.outcomes()) <= {
        ("healthy", "handled"),
        ("ignored", "handled"),
        ("bad", "dead letter"),
    }
    assert simulation.most_in_flight <= options["max_in_flight"]


def test_the_breaker_opens_at_five_and_only_a_later_call_closes_it():
    breaker, gaps = Breaker(max_delay=10), []
    for _ in range(5):
        assert not breaker.open
        breaker.failed(now=0)
    for _ in range(2000):
        breaker.probed(0)
        gaps.append(breaker.next_probe)
    assert (gaps[:3], max(gaps)) == ([0.1, 0.2, 0.4], 2)
    breaker.succeeded(started=-1)
    assert breaker.open
    breaker.succeeded(started=1)
    assert not breaker.open


def test_extra_retries_do_not_last_until_the_next_outage():
    budget = RetryBudget(max_delay=10)
    budget.earn(now=0)
    assert budget.take_extra(0.5)
    assert not budget.take_extra(2)
