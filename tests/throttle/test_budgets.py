"""Token buckets, rate limiters and the budget table. Each test passes the time in."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.produce.throttle import budgets as budgets_module
from guardian.produce.throttle.bucket import UNLIMITED, BucketSize
from guardian.produce.throttle.budgets import IDLE_SECONDS, RAMP_UP_SECONDS, BudgetTable
from guardian.produce.throttle.limiter import RateLimiter
from guardian.wire.signals import Allowance, PriorityCredit
from tests.throttle.traffic import budget


@pytest.fixture
def table():
    return BudgetTable("web", "enforce", 0, jitter=0)


def limit(table, now):
    return table.limiter("orders", "normal", now).enforced.rate


def test_the_lowest_budget_of_all_watchers_and_groups_applies_until_it_is_withdrawn(table):
    assert limit(table, 0) == math.inf
    table.receive(budget("orders", 50, watcher="a", group="billing"), 0)
    table.receive(budget("orders", 20, watcher="b", group="billing"), 0)
    table.receive(budget("orders", 90, watcher="a", group="search"), 0)
    table.receive(budget("orders", 1, watcher="c", mode="observe"), 0)
    assert limit(table, 0) == 20
    table.receive(budget("orders", watcher="b", group="billing", ttl=0), 1)
    assert limit(table, 1) == 50


def test_a_budget_lasts_15_seconds_and_then_ramps_up(table):
    table.receive(budget("orders", 100), 0)
    limits = []
    for second in range(22):
        table.limiter("orders", "normal", second).charge(1, second)
        table.tick(second)
        limits.append(limit(table, second))
    assert limits[15:] == [100, 200, 400, 800, 1600, math.inf, math.inf]
    assert table.status("orders", 21).lost


def credit(rate, depth, **fields):
    allowance = Allowance(rate=rate, depth=depth)
    return budget("orders", None, credit=PriorityCredit(normal=allowance), **fields)


def flood(table, now):
    limiter = table.limiter("orders", "normal", now)
    return sum(limiter.try_admit(1, now) for _ in range(2000))


def test_credit_admits_its_depth_at_once_and_then_its_rate_however_often_it_is_repeated(table):
    table.receive(credit(10, 500), 0)
    assert flood(table, 0) == 500
    table.receive(credit(10, 900), 1)
    assert flood(table, 1) == 10
    assert table.status("orders", 1).limits["normal"] == math.inf


def test_a_smaller_depth_or_a_limit_takes_credit_away_and_so_does_expiry(table):
    table.receive(credit(10, 500), 0)
    assert table.limiter("orders", "normal", 0).enforced.tokens(0) == 500
    table.receive(credit(10, 300), 0)
    assert table.limiter("orders", "normal", 0).enforced.tokens(0) == 300
    table.receive(budget("orders", 50, watcher="other"), 0)
    assert (flood(table, 0), flood(table, 1)) == (50, 10)
    table.receive(budget("orders", watcher="other", ttl=0), 1)
    table.tick(16)
    assert flood(table, 16) == 2000


def test_observed_credit_refuses_nothing(table):
    table.receive(credit(10, 500, mode="observe"), 0)
    assert flood(table, 0) == 2000
    assert table.tick(1)[0].priorities["normal"].would_refuse == 1500


def test_an_infrequent_producer_within_its_share_is_never_refused_and_one_beyond_it_is(table):
    passed = {"within": 0, "beyond": 0}
    for second in range(200):
        table.receive(budget("within", 0.06), second)
        table.receive(budget("beyond", 0.001), second)
        for topic in passed if second % 20 == 0 else ():
            passed[topic] += table.limiter(topic, "normal", second).try_admit(1, second)
        table.tick(second)
    assert passed == {"within": 10, "beyond": 2}


def test_waiters_pass_in_order_and_new_callers_do_not_overtake_them():
    limiter = RateLimiter()
    limiter.resize(BucketSize.for_limit(0), UNLIMITED, 0, extra_tokens=0)
    first, second = limiter.add_waiter(1, 0), limiter.add_waiter(1, 0)
    assert limiter.poll_waiter(first, 0) == math.inf
    limiter.resize(BucketSize.for_limit(2), UNLIMITED, 1, extra_tokens=0)
    assert (limiter.poll_waiter(first, 1), limiter.poll_waiter(second, 1)) == (0.5, 1)
    assert not limiter.try_admit(1, 1.5)
    assert (limiter.poll_waiter(second, 1.5), limiter.poll_waiter(first, 1.5)) == (0.5, 0)


def test_refusals_do_not_let_a_waiter_through():
    limiter = RateLimiter()
    limiter.resize(BucketSize.for_limit(0), UNLIMITED, 0, extra_tokens=0)
    waiter = limiter.add_waiter(1, 0)
    for _ in range(100):
        limiter.cancel_waiter(limiter.add_waiter(1, 0))
    assert limiter.poll_waiter(waiter, 1) == math.inf
    limiter.resize(BucketSize.for_limit(1), UNLIMITED, 1, extra_tokens=0)
    assert limiter.poll_waiter(waiter, 2) == 0


def test_a_batch_is_admitted_whole_and_delays_later_records():
    limiter = RateLimiter()
    limiter.resize(BucketSize.for_limit(10), UNLIMITED, 0, extra_tokens=0)
    assert limiter.try_admit(100, 0)
    assert not limiter.try_admit(1, 9)
    assert limiter.try_admit(1, 9.1)


def test_permits_do_not_outlive_the_budget_that_they_came_from(table):
    table.limiter("orders", "normal", 0).issue_permits(0)
    table.permits["normal"]["orders"].pop()
    table.receive(budget("orders", 0), 0)
    assert table.permits["normal"]["orders"] == []
    assert table.tick(1)[0].priorities["normal"].admitted == 1


@given(
    st.floats(0, 3000), st.lists(st.tuples(st.floats(0, 2), st.integers(0, 300), st.booleans()), max_size=25)
)
def test_a_limiter_never_exceeds_its_rate_and_counts_each_record_once(rate, steps):
    limiter, now, passed, offered, reports = RateLimiter(), 0, 0, 0, []
    limiter.resize(BucketSize.for_limit(rate), UNLIMITED, now, extra_tokens=0.5)
    for pause, count, report in steps:
        now, offered = now + pause, offered + count
        for _ in range(count):
            if limiter.permits:
                limiter.permits.pop()
            elif limiter.try_admit(1, now):
                limiter.issue_permits(now)
            else:
                limiter.cancel_waiter(limiter.add_waiter(1, now))
                continue
            passed += 1
        assert passed <= rate * (now + 1) + 0.501
        if report:
            reports.append(limiter.take_counts())
    reports = [counts for counts in [*reports, limiter.take_counts()] if counts]
    assert sum(counts.admitted for counts in reports) == passed
    assert sum(counts.refused for counts in reports) == offered - passed


def test_topics_and_budgets_are_bounded_and_forgotten(table, monkeypatch):
    monkeypatch.setattr(budgets_module, "MAX_TOPICS", 3)
    monkeypatch.setattr(budgets_module, "MAX_BUDGETS", 3)
    for number in range(10):
        assert table.limiter(f"free-{number}", "normal", 0).try_admit(1, 0)
        table.receive(budget(f"limited-{number}"), 0)
    assert len(table.permits["normal"]) == 3
    assert [number for number in range(10) if table.status(f"limited-{number}", 0)] == [0, 1, 2]
    assert not table.limiter("limited-0", "normal", 0).try_admit(1, 0)

    table.tick(1)
    table.tick(15 + RAMP_UP_SECONDS + IDLE_SECONDS)
    assert not table.permits["normal"]
    assert table.status("limited-0", 30) is None
