"""Which events a run of readings makes, and how they are found."""

from functools import partial
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from guardian.cli import events
from guardian.control.controller import Controller
from guardian.control.overview import overview
from guardian.kafka.admin.members import Member
from guardian.watch.readings import Verdict
from guardian.watch.sample import Problem, Sample
from guardian.wire.signals import Budget, Override
from tests.history.running import START, group


def test_a_verdict_is_an_event_once_and_a_restart_repeats_none(start):
    def verdicts(run, *pairs):
        for pair in pairs:
            run.sample(*(group(name, verdict=Verdict(each)) for name, each in zip("ab", pair, strict=True)))

    with start() as run:
        verdicts(run, ("unknown", "unknown"), ("healthy", "stalled"), *[("stalled", "stalled")] * 2)
    run = start(now=run.now)
    verdicts(run, ("unknown", "unknown"), *[("stalled", "healthy")] * 61)
    run.sample(errors=[Problem("broker 2 lists no groups")])
    run.sample(errors=[Problem("no coordinator", group="a")])
    assert len(run.events("group", kind="verdict")) == 3
    run.sample()
    assert run.events("group", "from", "to", "text", kind="verdict") == [
        ("b", None, "stalled", "Stalled. Why."),
        ("a", "healthy", "stalled", "Stalled. Why."),
        ("b", "stalled", "healthy", "Healthy. Why."),
        ("a", "stalled", None, "The group is gone."),
    ]


@pytest.mark.parametrize("verdict", [Verdict.STALLED, Verdict.NO_MEMBERS])
def test_the_verdicts_on_the_way_back_to_the_one_before_a_restart_are_no_events(start, verdict):
    with start() as run:
        run.sample(group(verdict=verdict))
    run = start(now=run.now)
    for each in Verdict.HEALTHY, Verdict.FALLING_BEHIND, verdict, verdict, verdict, Verdict.CATCHING_UP:
        run.sample(group(verdict=each), after=40)
    assert run.events("from", "to", kind="verdict") == [(None, verdict), (verdict, "catching_up")]


def test_after_a_restart_only_limits_and_losses_that_have_changed_are_events(start):
    def sample(run, overrides, budgets, lost):
        losing = group(verdict=Verdict.LOSING_DATA)
        losing.topics[0].partitions[0].lost = lost
        new = partial(Budget, version=1, watcher="w")
        limits = [
            new(topic=topic, rate=rate, reason=f"an operator set it for another {START - run.now} s: {note}")
            for topic, (rate, note) in overrides.items()
        ]
        limits += [new(topic=t, group="g", rate=rate, mode=mode) for t, (rate, mode) in budgets.items()]
        run.throttle = overview(limits, lambda topic: [])
        run.sample(losing, after=40)

    overrides = dict.fromkeys(["same", "rate", "note", "ended", "again"], (50, "a")) | {"lifted": (None, "")}
    budgets = dict.fromkeys(["near", "far", "mode", "over"], (800, "observe"))
    with start() as run:
        sample(run, overrides, budgets, 10)
        sample(run, {topic: each for topic, each in overrides.items() if topic != "again"}, budgets, 10)
    del overrides["ended"], budgets["over"]
    overrides |= {"rate": (51, "a"), "note": (50, "b")}
    budgets |= {"near": (700, "observe"), "far": (100, "observe"), "mode": (800, "enforce")}

    run, since = start(now=run.now + 10), run.now + 10
    run.recorder.interrupt("Kafka is away")
    run.now += 600
    run.history.flush()
    sample(run, {}, {}, 10)  # The throttle is slower to start than the samples.
    for _ in range(4):
        sample(run, overrides, budgets, 10)
    kinds = ["verdict", "loss", "budget", "override"]
    assert sorted(run.events("kind", "topic", "from", "to", since=since, kind=kinds)) == [
        ("budget", "far", 800, 100),
        ("budget", "mode", 800, 800),
        ("budget", "over", 800, None),
        ("override", "again", None, 50),
        ("override", "ended", 50, None),
        ("override", "note", 50, 50),
        ("override", "rate", 50, 51),
    ]


def test_a_rebalance_is_one_event_when_it_has_settled(start):
    def members(**partitions):
        return [
            Member(f"{client}-id", client, "host", {"t": numbers}) for client, numbers in partitions.items()
        ]

    run = start()
    for state, each in (
        ("stable", members(a=[0, 1])),
        ("stable", members(a=[1, 0])),
        ("rebalancing", members(a=[], b=[])),
        (None, None),
        ("stable", members(a=[0], b=[1])),
        ("stable", members(b=[1], a=[0])),
        ("stable", members(a=[1], b=[0])),
        ("stable", members(c=[0, 1])),
    ):
        run.sample(group(state=state, members=each))
    assert run.events("from", "to", "text", kind="rebalance") == [
        (1, 2, "Rebalanced to 2 members: b joined."),
        (2, 2, "Rebalanced to 2 members: partitions moved."),
        (2, 1, "Rebalanced to 1 member: c joined and a, b left."),
    ]


def test_a_growing_loss_is_repeated_every_five_minutes(start):
    run = start()
    for lost in 10, 20, 30, 40, 40, 40, 40, 0, 5:
        losing = group(verdict=Verdict.LOSING_DATA)
        losing.topics[0].partitions[0].lost = lost
        run.sample(losing, after=100)
    assert run.events("topic", "from", "to", kind="loss") == [("t", 0, 10), ("t", 10, 40), ("t", 0, 5)]


def test_a_budget_is_an_event_when_it_starts_ends_or_changes_by_much(start):
    run = start()
    for rate, after in (None, 1), (800, 1), (300, 1), (700, 40), (390, 1), (None, 1), (None, 1), (0, 1):
        budget = Budget(version=1, topic="t", watcher="w", group="g", rate=rate, reason="it is so")
        run.throttle = overview([budget], lambda topic: [])
        run.sample(after=after)
    run.throttle = []
    run.sample()
    assert run.events("from", "to", "text", kind="budget") == [
        (None, 800, "Topic t is limited to 800/s, as it is so."),
        (800, 390, "Topic t is limited to 390/s, as it is so."),
        (390, None, "Topic t has no limit, as it is so."),
        (None, 0, "Topic t is limited to 0/s, as it is so."),
        (0, None, "The budget of t is no longer published."),
    ]


def test_an_override_is_an_event_but_its_countdown_is_not(start):
    run, controller = start(), Controller([], "w")
    for rate, reason in (50, "deploy"), (50, "migration"), (None, ""):
        override = Override(version=1, topic="t", rate=rate, seconds=10, reason=reason)
        controller.override("t", override, run.now + 10)
        for _ in range(4 if rate else 8):
            controller.step(Sample(run.now, run.now))
            run.throttle = overview(controller.budgets.values(), controller.demands)
            run.sample()
    assert run.events("to", "text", kind="override") == [
        (50, "Topic t is limited to 50/s, as an operator set it for another 10 s: deploy."),
        (50, "Topic t is limited to 50/s, as an operator set it for another 10 s: migration."),
        (None, "Topic t has no limit, as an operator lifted it for another 10 s."),
        (None, "The override of t has ended."),
    ]


def test_an_outage_is_two_events(start):
    run = start()
    for cause in "no broker answers", "still none":
        run.recorder.interrupt(cause)
    run.sample()
    assert run.events("text") == [
        ("The watcher started.",),
        ("The watcher has no readings: no broker answers",),
        ("The watcher has readings again.",),
    ]


def test_events_are_chosen_by_group_topic_time_and_number(start):
    run = start()
    budgets = [Budget(version=1, topic="t", watcher="w", group=name, rate=1) for name in (None, "other")]
    run.throttle = overview(budgets, lambda topic: [])
    names = "a-1", "a-2", "b\0[", "c"
    for name in names:
        run.sample(*map(group, names), rewinds={name: 5})
    assert run.events("group", group=["a-*", "b\0["]) == [("a-1",), ("a-2",), ("b\0[",)]
    assert sorted(run.events("kind", topic="t")) == [("budget",), ("override",)]
    assert run.events("kind", group="c", topic="t") == [("override",), ("rewind",)]
    assert run.events("group", since=START + 4, until="1s") == [("a-2",), ("b\0[",)]
    assert run.events("group", limit=1) == [("c",)]
    assert [run.get("events", kind="rewind", limit=limit)["truncated"] for limit in (3, 4)] == [True, False]


def test_a_storm_of_one_kind_is_bounded_and_leaves_the_others(start):
    run = start(max_size="10MB")
    run.sample(group(verdict=Verdict.STALLED))
    names = [f"g{n}" for n in range(700)]
    run.sample(group(verdict=Verdict.STALLED), *map(group, names), rewinds=dict.fromkeys(names, 1), after=60)
    assert [len(run.events("kind", kind=kind, limit=5000)) for kind in ("rewind", "verdict")] == [500, 1]


@pytest.mark.parametrize("typed", ["30", "2027", "20270131"])
def test_a_typed_number_is_not_taken_for_a_time_in_1970(typed):
    result = CliRunner().invoke(events.command, ["--watcher", "", "--until", typed])
    assert f"'{typed}' is not a time; write one like" in str(result.exception)


def test_a_cluster_is_picked_at_the_default_address(monkeypatch):
    client = Mock(**{"return_value.get.return_value": {"events": [], "truncated": False}})
    monkeypatch.setattr("guardian.service.watcher_client.WatcherClient", client)
    assert CliRunner().invoke(events.command, ["--cluster", "eu"]).output == "No events.\n"
    client.assert_called_once_with("http://localhost:9308?cluster=eu")
