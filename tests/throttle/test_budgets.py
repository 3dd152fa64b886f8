"""Buckets, lanes and the gate, with the time in the test's hands."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.produce.throttle import budgets as gate_module
from guardian.produce.throttle.budgets import FADE, IDLE, BudgetTable
from guardian.produce.throttle.limiter import RateLimiter
from tests.throttle.traffic import budget


@pytest.fixture
def gate():
    return BudgetTable("web", "enforce", 0, phase=0)


def limit(gate, now):
    return gate.lane("orders", "normal", now).enforced.rate


def test_the_tightest_of_all_watchers_and_groups_holds_until_it_is_withdrawn(gate):
    assert limit(gate, 0) == math.inf
    gate.receive(budget("orders", 50, watcher="a", group="billing"), 0)
    gate.receive(budget("orders", 20, watcher="b", group="billing"), 0)
    gate.receive(budget("orders", 90, watcher="a", group="search"), 0)
    gate.receive(budget("orders", 1, watcher="c", mode="observe"), 0)
    assert limit(gate, 0) == 20
    gate.receive(budget("orders", watcher="b", group="billing", ttl=0), 1)
    assert limit(gate, 1) == 50


def test_a_budget_lasts_15_seconds_and_then_fades(gate):
    gate.receive(budget("orders", 100), 0)
    limits = []
    for second in range(22):
        gate.lane("orders", "normal", second).charge(1, second)
        gate.tick(second)
        limits.append(limit(gate, second))
    assert limits[15:] == [100, 200, 400, 800, 1600, math.inf, math.inf]
    assert gate.status("orders", 21).lost


def test_a_rare_writer_within_its_share_is_never_refused_and_one_beyond_it_is(gate):
    passed = {"within": 0, "beyond": 0}
    for second in range(200):
        gate.receive(budget("within", 0.06), second)
        gate.receive(budget("beyond", 0.001), second)
        for topic in passed if second % 20 == 0 else ():
            passed[topic] += gate.lane(topic, "normal", second).take(1, second)
        gate.tick(second)
    assert passed == {"within": 10, "beyond": 2}


def test_waiters_pass_in_order_and_newcomers_do_not_overtake_them():
    lane = RateLimiter()
    lane.limit(0, math.inf, 0, phase=0)
    first, second = lane.join(1, 0), lane.join(1, 0)
    assert lane.wait(first, 0) == math.inf
    lane.limit(2, math.inf, 1, phase=0)
    assert (lane.wait(first, 1), lane.wait(second, 1)) == (0.5, 1)
    assert not lane.take(1, 1.5)
    assert (lane.wait(second, 1.5), lane.wait(first, 1.5)) == (0.5, 0)


def test_refusals_do_not_let_a_waiter_through():
    lane = RateLimiter()
    lane.limit(0, math.inf, 0, phase=0)
    waiter = lane.join(1, 0)
    for _ in range(100):
        lane.leave(lane.join(1, 0))
    assert lane.wait(waiter, 1) == math.inf
    lane.limit(1, math.inf, 1, phase=0)
    assert lane.wait(waiter, 2) == 0


def test_a_batch_passes_whole_and_later_records_pay_for_it():
    lane = RateLimiter()
    lane.limit(10, math.inf, 0, phase=0)
    assert lane.take(100, 0)
    assert not lane.take(1, 9)
    assert lane.take(1, 9.1)


def test_permits_do_not_outlive_the_budget_that_they_came_from(gate):
    gate.lane("orders", "normal", 0).lease(0)
    gate.permits["normal"]["orders"].pop()
    gate.receive(budget("orders", 0), 0)
    assert gate.permits["normal"]["orders"] == []
    assert gate.tick(1)[0].priorities["normal"].admitted == 1


@given(
    st.floats(0, 3000), st.lists(st.tuples(st.floats(0, 2), st.integers(0, 300), st.booleans()), max_size=25)
)
def test_a_lane_never_exceeds_its_rate_and_counts_each_record_once(rate, steps):
    lane, now, passed, offered, reports = RateLimiter(), 0, 0, 0, []
    lane.limit(rate, math.inf, now, phase=0.5)
    for pause, count, report in steps:
        now, offered = now + pause, offered + count
        for _ in range(count):
            if lane.permits:
                lane.permits.pop()
            elif lane.take(1, now):
                lane.lease(now)
            else:
                lane.leave(lane.join(1, now))
                continue
            passed += 1
        assert passed <= rate * (now + 1) + 0.501
        if report:
            reports.append(lane.counts())
    reports = [counts for counts in [*reports, lane.counts()] if counts]
    assert sum(counts.admitted for counts in reports) == passed
    assert sum(counts.refused for counts in reports) == offered - passed


def test_topics_and_budgets_are_bounded_and_forgotten(gate, monkeypatch):
    monkeypatch.setattr(gate_module, "MAX_TOPICS", 3)
    monkeypatch.setattr(gate_module, "MAX_BUDGETS", 3)
    for number in range(10):
        assert gate.lane(f"free-{number}", "normal", 0).take(1, 0)
        gate.receive(budget(f"held-{number}"), 0)
    assert len(gate.permits["normal"]) == 3
    assert [number for number in range(10) if gate.status(f"held-{number}", 0)] == [0, 1, 2]
    assert not gate.lane("held-0", "normal", 0).take(1, 0)

    gate.tick(1)
    gate.tick(15 + FADE + IDLE)
    assert not gate.permits["normal"]
    assert gate.status("held-0", 30) is None
