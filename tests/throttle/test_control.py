"""Rules, shares, and the controller on samples that the simulation does not make."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from guardian.control import controller as controller_module
from guardian.control.capacity import CapacityEstimator
from guardian.control.controller import Controller
from guardian.control.law import BudgetController, ProducerPressure
from guardian.control.rules import Rule
from guardian.control.shares import divide
from guardian.watch.sample import Commit, GroupSample, LogOffsets, Problem, Sample, TopicSample
from guardian.wire.signals import PRIORITIES, Demand, DemandCounts, Override, SignalTopics

RULE = {"group": "billing", "topic": "orders", "max_age": "30s", "stall_grace": "60s"}


def budgets_for(offsets, seconds=100, controller=None):
    """`offsets(now)` gives (committed, stable, end, topic id). Commits show once a second."""
    controller = controller or Controller([Rule(**RULE)], "guardian")
    budgets = []
    for tick in range(seconds * 4):
        now = tick / 4
        _, stable, end, topic_id = offsets(now)
        groups = {"billing": GroupSample({"orders": {0: Commit(int(offsets(int(now))[0]))}})}
        topics = {"orders": TopicSample(1, {0: LogOffsets(0, int(stable), int(end))}, topic_id)}
        budgets += controller.step(Sample(now, now, groups, topics))
    assert budgets
    return budgets


def steady(now):
    return 100 * now, 100 * now, 100 * now, "a"


@pytest.mark.parametrize(
    "offsets",
    [
        pytest.param(lambda t: (100 * min(t, 5), 100 * min(t, 5), 100 * t, "a"), id="an open transaction"),
        pytest.param(lambda t: (min(t, 5), min(t, 5) + 1, min(t, 5) + 1, "a"), id="a marker remains"),
        pytest.param(lambda t: (min(t, 5), *[min(t, 5) + 900 * (t > 6)] * 2, "a"), id="an aborted tail"),
        pytest.param(lambda t: (*steady(t % 50)[:3], str(t // 50)), id="the topic is recreated"),
        pytest.param(lambda t: (100 * t + 1e6 * (t > 9), *[100 * t + 1e6] * 2, "a"), id="a skip to the end"),
    ],
)
def test_no_budget_follows_from(offsets):
    assert {budget.rate for budget in budgets_for(offsets)[-60:]} == {None}


def test_a_group_that_was_down_before_the_watcher_started_gets_the_floor_once_no_slow_commit_explains_it():
    rates = [budget.rate for budget in budgets_for(lambda t: (0, 100 * t, 100 * t, "a"))]
    assert set(rates[:55]) == {None}
    assert set(rates[65:]) == {1}


@pytest.mark.parametrize("entry", [{"topic": "order*"}, {"group": "bill*"}, {"stall_grace": "10m"}])
def test_a_stop_sets_no_budget_on_a_pattern_match_or_within_the_grace(entry):
    controller = Controller([Rule(**RULE | entry)], "guardian")
    assert {b.rate for b in budgets_for(lambda t: (0, 100 * t, 100 * t, "a"), 100, controller)} == {None}


@pytest.mark.parametrize(("max_age", "grace"), [("30s", 600), ("1h", 1800)])
def test_the_default_grace_outlasts_a_deploy(max_age, grace):
    assert Rule(group="billing", topic="orders", max_age=max_age).grace == grace


def test_a_skip_to_the_end_is_not_taken_for_capacity():
    budgets = budgets_for(lambda t: (100 * min(t, 20) + 1e6 * (t > 9), *[100 * t + 1e6] * 2, "a"), 60)
    assert budgets[-1].rate == pytest.approx(100, rel=0.1)


def rates_by_second(offsets, seconds):
    """`offsets(now)` gives each partition's start, commit and end. Commits show once a second."""
    controller, rates = Controller([Rule(**RULE)], "guardian"), {}
    for tick in range(seconds * 4):
        now = tick / 4
        logs = {n: LogOffsets(start, int(end), int(end)) for n, (start, _, end) in enumerate(offsets(now))}
        commits = {n: Commit(at) for n, (_, at, _) in enumerate(offsets(int(now))) if at is not None}
        groups, topics = (
            {"billing": GroupSample({"orders": commits})},
            {"orders": TopicSample(len(logs), logs)},
        )
        for budget in controller.step(Sample(now, now, groups, topics)):
            assert "can take -" not in budget.reason
            rates[int(now)] = budget.rate
    return [rates.get(second) for second in range(seconds)]


def test_deletion_by_retention_is_not_taken_for_capacity():
    def offsets(now):
        return (0, 100 * now, 300 * now), (5000 * (now >= 20), 0, 5000 + 100 * max(now - 22, 0))

    assert set(rates_by_second(offsets, 40)[15:]) == {5}


@pytest.mark.parametrize("later", [0, 20])
@pytest.mark.parametrize("unread", [100, 5000])
def test_traffic_on_a_partition_that_the_group_does_not_read_keeps_no_budget_in_force(later, unread):
    def offsets(now):
        end = 300 * min(now, 20) + later * max(now - 20, 0)
        return (0, min(100 * now, end), end), (0, None, unread * now)

    rates = rates_by_second(offsets, 150)
    assert rates[30] is not None
    assert set(rates[100:]) == {None}


def test_a_stopped_group_keeps_its_budget_while_producers_pause_for_less_than_the_grace():
    rates = rates_by_second(lambda now: [(0, 100 * min(now, 20), 300 * min(now, 20))], 100)
    assert None not in rates[10:79]
    assert set(rates[82:]) == {None}  # It may be a tail of aborted records.


def test_a_budget_ends_when_its_topic_is_recreated_with_fewer_partitions():
    def offsets(now):
        return [(0, 50 * now, 500 * now)] * 4 if now < 30 else [(0, 10 * (now - 30), 10 * (now - 30))] * 2

    rates = rates_by_second(offsets, 50)
    assert rates[29] is not None
    assert set(rates[33:]) == {None}


@pytest.mark.parametrize("lost", ["reports", "samples"])
def test_a_budget_outlasts_a_failure_that_hides_the_demand_and_ends_after_it(lost):
    """100/s drain. From 40 s on 20/s are written, so the backlog is gone by 65 s."""
    controller, rates = Controller([Rule(**RULE)], "guardian"), {}
    for tick in range(400):
        now = tick / 4
        end = int(150 * min(now, 40) + 20 * max(now - 40, 0))
        groups = {"billing": GroupSample({"orders": {0: Commit(min(100 * int(now), end))}})}
        sample = Sample(now, now, groups, {"orders": TopicSample(1, {0: LogOffsets(0, end, end)})})
        if lost == "reports" and now < 58 and not tick % 4:
            counts = {"normal": DemandCounts(admitted=150, refused=500)}
            demand = Demand(version=1, topic="orders", producer="shop", seconds=1, priorities=counts)
            controller.reports.add(demand, now)
        if lost == "samples" and 55 < now < 65:
            sample = Sample(now, now, problems=[Problem("Kafka does not answer")])
        for budget in controller.step(sample):
            rates[now] = budget.rate
    assert all(rate for now, rate in rates.items() if 40 < now < 74)
    assert not any(rate for now, rate in rates.items() if now > 85)


def test_a_backlog_from_a_time_of_observing_counts_once_the_budget_is_enforced():
    group, controller = CapacityEstimator(Rule(**RULE), "orders", 0), BudgetController(Rule(**RULE), 0)
    for now in range(1, 102):
        topic = TopicSample(1, {0: LogOffsets(0, 1000 * now, 1000 * now)})
        group.observe(topic, {0: Commit(500 * now)}, None, now)
        decision = controller.decide(group, ProducerPressure(would_refuse=500 if 14 < now <= 100 else None))
        if now == 100:
            assert decision.rate > 5 * decision.floor
    assert decision.rate == decision.floor


@pytest.mark.parametrize("seed", range(25, 45))
def test_erratic_traffic_and_commits_never_give_a_budget_below_the_floor(seed):
    random = Random(seed)
    partitions = range(random.choice([2, 3, 4]))
    controller = Controller([Rule(**RULE | {"max_age": random.choice([5, 30])})], "guardian")
    ends, done, every = [0.0 for _ in partitions], [0.0 for _ in partitions], random.choice([4, 20, 20])
    commits, rates = dict.fromkeys(partitions, Commit(0)), []
    for tick in range(1, 600):
        if tick == 1 or random.random() < 0.02:
            arrive = [random.choice([0, 10, 200]) for _ in partitions]
            leave = [random.choice([0, 5, 50, 500]) for _ in partitions]
        for p in partitions:
            ends[p] += arrive[p] / 4
            done[p] = min(ends[p], done[p] + leave[p] / 4)
        if tick % every == 0:
            commits = {p: Commit(int(done[p])) for p in partitions}
        topic = TopicSample(len(ends), {p: LogOffsets(0, int(end), int(end)) for p, end in enumerate(ends)})
        sample = Sample(tick / 4, 0, {"billing": GroupSample({"orders": commits})}, {"orders": topic})
        rates += [budget.limits.normal for budget in controller.step(sample)]
    assert len(rates) > 100
    assert all(rate is None or rate >= 1 for rate in rates)


def test_an_override_holds_without_samples_and_is_withdrawn_when_it_ends():
    controller = Controller([Rule(**RULE)], "guardian")
    controller.override("orders", Override(version=1, topic="orders", rate=0, seconds=5), until=5)
    [budget] = controller.step(Sample(0, 0))
    assert (budget.limits.critical, budget.limits.normal) == (None, 0)
    assert [budget.ttl for budget in controller.step(Sample(6, 6))] == [0]
    assert controller.step(Sample(7, 7)) == []


def test_an_override_still_shows_the_traffic_that_it_cannot_hold_back():
    controller = Controller([Rule(**RULE)], "guardian")
    controller.override("orders", Override(version=1, topic="orders", rate=10, seconds=60), until=60)
    override = [budget for budget in budgets_for(steady, 15, controller) if budget.group is None][-1]
    assert (override.rate, override.uncontrolled) == (10, 100)


def test_the_first_matching_rule_counts_and_pairs_are_bounded(monkeypatch):
    rules = [Rule(**RULE, mode="observe"), Rule(group="*", topic="*", max_age=30)]
    assert {budget.mode for budget in budgets_for(steady, 5, Controller(rules, "guardian"))} == {"observe"}

    monkeypatch.setattr(controller_module, "MAX_PAIRS", 2)
    controller = Controller(rules[1:], "guardian")
    groups = {name: GroupSample({"orders": {0: Commit(0)}}) for name in "abc"}
    for now in 0, 5:
        budgets = controller.step(
            Sample(now, now, groups, {"orders": TopicSample(1, {0: LogOffsets(0, 0, 0)})})
        )
    assert len(budgets) == 2
    assert "not protected" in controller.errors[0]


def test_patterns_never_match_guardians_own_topics_and_groups():
    rule, topics = Rule(group="*", topic="*", max_age=30), SignalTopics.with_prefix("any")
    assert not any(map(rule.covers_topic, topics))
    assert not rule.covers_group(topics.election_group("guardian"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"max_age": "soon"}, "not a duration"),
        ({"max_age": "1s"}, "at least 2s"),
        ({"maxage": 3}, "maxage"),
        ({"min_rate": 0}, "min_rate"),
        ({"capacity": 0}, "capacity"),
        ({"mode": "dry-run"}, "observe"),
    ],
)
def test_a_bad_rule_is_refused_with_the_reason(entry, message):
    with pytest.raises(ValidationError, match=message):
        Rule(**RULE | entry)


@given(
    st.floats(0, 1e5), st.dictionaries(st.sampled_from(PRIORITIES), st.lists(st.floats(0, 1e4), max_size=30))
)
def test_shares_use_the_whole_budget_and_no_more_in_order_of_priority(rate, wants):
    limits = divide(rate, wants, floor=0, refuse_critical=True)
    left = rate
    for priority in PRIORITIES:
        wanted = wants.get(priority, [])
        given_out = sum(min(want, getattr(limits, priority)) for want in wanted)
        assert given_out == pytest.approx(min(left, sum(wanted)), abs=1e-3)
        left -= given_out
