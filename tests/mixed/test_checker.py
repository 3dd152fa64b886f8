"""The checker passes a good run, and fails each way in which a run can be bad."""

import math

import pytest

from tests.mixed import checker
from tests.mixed.checker import Evidence, Fault, Reference, Response
from tests.services.mixed import KINDS, Handled, Offsets

FAULT = Fault("kill broker 0", 10, 20)


def topic_of(group):
    return "copies" if group == "read-committed" else "events"


def report(time):
    """Each group's commit is at the time in seconds, and 5 behind the end."""
    groups = []
    for name, kind in KINDS.items():
        topics = [topic_of(name), *([f"{name}-counts-repartition"] if "streams" in name else [])]
        partition = {"partition": 0, "committed": time, "end": time + 5, "lag": 5}
        member = {"assignment": {topic: [0, 1, 2, 3, 4, 5] for topic in topics}}
        groups.append(
            {"group": name, "kind": kind, "lag": 5, "evidence": "because"}
            | {"verdict": "falling_behind" if name == "slow" else "healthy"}
            | {"members": [] if name == "manual" else [member]}
            | {"topics": [{"topic": topics[0], "partitions": [partition]}]}
        )
    return {"time": time, "groups": groups, "errors": []}


def group(report, name):
    return next(each for each in report["groups"] if each["group"] == name)


def partition(report, name):
    return group(report, name)["topics"][0]["partitions"][0]


def good_run():
    def offsets(time):
        return {(name, topic_of(name), 0): Offsets(time, time + 5) for name in KINDS}

    responses = [Response(time + 0.5, report(time)) for time in range(60)]
    return Evidence(responses, [Reference(time, time + 0.1, offsets(time)) for time in range(60)], [FAULT])


def test_a_good_run_passes():
    run = good_run()
    assert (
        checker.check_alive(run) + checker.check_verdicts(run.responses) + checker.check_recoveries(run) == []
    )
    assert [each.seconds for each in checker.recoveries(run)] == [0.5]


@pytest.mark.parametrize("status", [0, -11])
def test_any_exit_of_the_watcher_fails(status):
    assert checker.check_alive(Evidence(exit_status=status)) == [f"the watcher exited with status {status}"]


@pytest.mark.parametrize(
    ("name", "verdict"), [("slow", "stalled"), ("manual", "no_members"), ("streams", "falling_behind")]
)
def test_one_false_warning_fails(name, verdict):
    responses = good_run().responses
    group(responses[7].report, name)["verdict"] = verdict
    assert checker.check_verdicts(responses) == [f"{name} was {verdict} after 7 s: because"]


def test_a_slow_group_that_is_reported_healthy_fails_and_so_does_a_missing_group():
    responses = good_run().responses
    group(responses[-1].report, "slow")["verdict"] = "healthy"
    assert checker.check_verdicts(responses) == ["slow ended as healthy, not falling_behind"]
    assert "share was never reported" in checker.check_verdicts([])


CORRUPTIONS = {
    "s old": lambda report: report.update(time=19),
    "it has errors": lambda report: report["errors"].append({"message": "no leader"}),
    "has no lag": lambda report: report["groups"].remove(group(report, "share")),
    "0) has no lag": lambda report: partition(report, "streams").update(lag=None),
    "has committed 3,": lambda report: partition(report, "manual").update(committed=3),
    "has end 999,": lambda report: partition(report, "kip-848").update(end=999),
}


@pytest.mark.parametrize("reason", CORRUPTIONS)
@pytest.mark.parametrize(("wrong", "passes"), [(range(10, 34), True), (range(10, 36), False), ([50], False)])
def test_the_watcher_must_be_correct_within_the_limit_and_stay_so(reason, wrong, passes):
    run = good_run()
    for index in wrong:
        CORRUPTIONS[reason](run.responses[index].report)
    assert [reason in violation for violation in checker.check_recoveries(run)] == ([] if passes else [True])


def test_a_recovery_that_cannot_be_confirmed_fails():
    unanswered, unconfirmed = good_run(), good_run()
    unanswered.responses[20:] = [Response(time, None, "503") for time in range(20, 60)]
    del unconfirmed.references[15:]
    for run in unanswered, unconfirmed:
        assert [each.seconds for each in checker.recoveries(run)] == [math.inf]
        assert len(checker.check_recoveries(run)) == 1


def journal(age, gap=(0, 0), age_after=0):
    """Two records a second for 100 s, but none in the gap. The first after the gap is `age_after` old."""
    times = [half / 2 for half in range(200) if not gap[0] < half / 2 < gap[1]]
    return [Handled(time, time - (age_after if time == gap[1] else age), 0) for time in times]


@pytest.mark.parametrize(
    ("handled", "passes"),
    [
        pytest.param(journal(29), True, id="fresh"),
        pytest.param(journal(31), False, id="stale"),
        pytest.param(journal(8, (12, 32), 49), True, id="stale by the length of an outage"),
        pytest.param(journal(8, (12, 32), 51), False, id="staler than the outage explains"),
        pytest.param(journal(8, (60, 80), 35), False, id="a gap with no fault"),
        pytest.param([*journal(8, (12, 32), 28), Handled(100, 69, 0)], False, id="stale after an outage"),
        pytest.param(journal(1)[:50], False, id="nearly all refused"),
    ],
)
def test_only_the_time_lost_to_an_outage_is_excluded(handled, passes):
    assert len(checker.check_freshness(handled, [FAULT], offered=600, possible=200)) == (not passes)


def test_a_gap_in_which_nothing_waited_is_no_outage():
    assert checker.freshness(journal(0.1, (12, 32), 0.1), [FAULT]).outages == []
    assert checker.freshness(journal(8, (12, 32), 28), [FAULT]) == ([(12, 32)], 8, 28, 8)


def test_freshness_without_overload_proves_nothing():
    (violation,) = checker.check_freshness(journal(1), [], offered=200, possible=200)
    assert "no overload" in violation


TOOL_LAG = {(name, topic_of(name), 0): 5 for name in KINDS}


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda report: partition(report, "share").update(lag=6),
        lambda report: partition(report, "read-committed").update(lag=0),
        lambda report: group(report, "slow").update(lag=4),
        lambda report: group(report, "streams").update(kind="classic"),
        lambda report: group(report, "streams").update(members=None),
        lambda report: group(report, "manual").update(members=None),
        lambda report: report["groups"].remove(group(report, "share")),
        lambda report: report["errors"].append({"message": "no leader"}),
    ],
)
def test_any_difference_from_kafkas_tools_fails(corrupt):
    reading = report(0)
    assert checker.check_final_lag(reading, TOOL_LAG, set()) == []
    corrupt(reading)
    assert checker.check_final_lag(reading, TOOL_LAG, set())


def test_trailing_transaction_markers_are_not_lag():
    reading, tail = report(0), ("read-committed", "copies", 1)
    group(reading, "read-committed")["topics"][0]["partitions"].append({"partition": 1, "lag": 0})
    assert checker.check_final_lag(reading, TOOL_LAG | {tail: 1}, {tail}) == []
    assert checker.check_final_lag(reading, TOOL_LAG | {tail: 1}, set())
