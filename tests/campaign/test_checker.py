import pytest

from tests.campaign.checker import Evidence, Fault, WrittenRecord, check
from tests.campaign.journal import FAILED, HANDLED, IGNORED, STARTED
from tests.campaign.plan import FAULTS, Plan


def call(number, start, end, outcome=HANDLED):
    return [(start, number, STARTED), (end, number, outcome)]


def check_journals(
    journals, *, keys="aa", topics=None, always_failing=(), dead_letters=(), outputs=None, faults=()
):
    """By default, every call that handled its record has an output. The topic "old" was deleted."""
    written = [
        WrittenRecord(number, topic, key, f"@{number}", number in always_failing, topic == "old")
        for number, (key, topic) in enumerate(zip(keys, topics or ["main"] * len(keys), strict=True))
    ]
    if outputs is None:
        pairs = (pair for calls in journals.values() for pair in zip(calls[::2], calls[1::2], strict=True))
        outputs = sorted((number, start) for (start, number, _), (*_, event) in pairs if event == HANDLED)
    return check(Evidence(written, journals, list(dead_letters), outputs, list(faults)))


@pytest.mark.parametrize(
    ("calls", "options", "found"),
    [
        (call(0, 1, 2) + call(1, 3, 4), {}, set()),
        (call(0, 1, 2), {}, {"lost"}),
        (call(0, 1, 2) + call(1, 3, 4, FAILED), {}, {"lost"}),
        (call(1, 3, 4), {}, {"lost", "order"}),
        (call(1, 1, 2) + call(0, 3, 4), {}, {"order"}),
        (call(0, 1, 3) + call(1, 2, 4), {}, {"order"}),
        (call(0, 1, 3) + call(1, 2, 4), {"keys": "ab"}, set()),
        (call(0, 1, 2, FAILED) + call(1, 3, 4) + call(0, 5, 6), {}, {"order"}),
        (
            call(0, 1, 2, FAILED) + call(1, 3, 4),
            {"dead_letters": [(0, 2.5, "one")], "always_failing": [0]},
            set(),
        ),
        (
            call(0, 1, 2, FAILED) + call(1, 3, 4),
            {"dead_letters": [(0, 2.5, "one")]},
            {"wrongly dead-lettered"},
        ),
        (
            call(0, 1, 2, FAILED) + call(1, 3, 4),
            {"dead_letters": [(0, 2.5, "one"), (0, 2.6, "one")], "always_failing": [0]},
            {"repeated"},
        ),
        (
            call(0, 1, 2, FAILED) + call(1, 3, 4),
            {"dead_letters": [(0, 2.5, None)]},
            {"wrongly dead-lettered"},
        ),
        (call(0, 1, 2) + call(1, 3, 4, FAILED), {"always_failing": [1]}, {"no dead letter"}),
        (call(0, 1, 2), {"always_failing": [1]}, {"lost"}),
        (call(0, 1, 2, IGNORED) + call(1, 3, 4), {}, set()),
        (call(0, 1, 2, IGNORED) + call(0, 3, 4, IGNORED), {"keys": "a"}, {"repeated"}),
    ],
)
def test_each_broken_guarantee_is_named(calls, options, found):
    assert set(check_journals({"one": calls}, **options).violations) == found


@pytest.mark.parametrize(
    ("fault", "allowed"),
    [
        (Fault("kill", "one", 12, 12), True),
        (Fault("freeze", "one", 12, 18), True),
        (Fault("freeze", "two", 12, 18), True),
        (Fault("broker-kill", "broker-0", 9, 18), True),
        (Fault("kill", "one", 30, 30), False),
        (Fault("kill", "three", 12, 12), False),
        (Fault("freeze", "one", 1, 4), False),
        (Fault("stop", "one", 12, 13), False),
        (Fault("join", "two", 12, 25), False),
        (Fault("broker-restart", "broker-0", 9, 18), False),
        (Fault("outage-503", "downstream", 9, 18), False),
        (Fault("burst", "main", 9, 18), False),
        (Fault("recreate", "topic", 9, 10), False),
    ],
)
def test_a_repeat_needs_an_abrupt_fault_at_the_right_time(fault, allowed):
    result = check_journals({"one": call(0, 10, 11), "two": call(0, 20, 21)}, keys="a", faults=[fault])
    assert set(result.violations) == (set() if allowed else {"repeated"})
    assert result.repeats == ({fault.kind: 1} if allowed else {})


@pytest.mark.parametrize("late", [18.2, 19.5])
def test_a_frozen_member_may_write_its_dead_letter_during_or_after_its_successors_attempts(late):
    journals = {"one": call(0, 10, 11, FAILED), "two": call(0, 16, 17, FAILED) + call(0, 18.5, 19, FAILED)}
    options = {"keys": "a", "always_failing": [0], "dead_letters": [(0, late, "one"), (0, 19.1, "two")]}
    freeze = Fault("freeze", "one", 12, 18)
    assert check_journals(journals, **options, faults=[freeze]).repeats == {"freeze": 1}
    assert set(check_journals(journals, **options).violations) == {"repeated"}


@pytest.mark.parametrize(
    ("outputs", "keys", "found"),
    [
        ([(0, 1), (1, 5)], "aa", set()),
        ([(1, 5)], "aa", {"missing output"}),
        ([(1, 5), (0, 1)], "aa", {"output order"}),
        ([(1, 5), (0, 1)], "ab", set()),
        ([(0, 1), (0, 1), (1, 5)], "aa", {"repeated output"}),
        ([(0, 1), (1, 3), (1, 5)], "aa", {"stray output"}),
    ],
)
def test_each_handled_record_has_one_output_in_key_order(outputs, keys, found):
    calls = call(0, 1, 2) + call(1, 3, 4, FAILED) + call(1, 5, 6)
    assert set(check_journals({"one": calls}, keys=keys, outputs=outputs).violations) == found


@pytest.mark.parametrize(
    ("outputs", "found"),
    [
        ([(0, 1), (1, 3), (0, 11), (1, 13)], set()),
        ([(0, 1), (0, 11), (1, 13)], set()),
        ([(1, 3), (0, 11), (1, 13)], {"order", "output order"}),
    ],
)
def test_outputs_may_repeat_with_their_inputs_after_a_kill(outputs, found):
    journals = {"one": call(0, 1, 2) + call(1, 3, 4), "two": call(0, 11, 12) + call(1, 13, 14)}
    result = check_journals(journals, outputs=outputs, faults=[Fault("kill", "one", 5, 5)])
    assert set(result.violations) == found


@pytest.mark.parametrize(
    ("outputs", "outage", "stop", "allowed"),
    [
        ([(0, 40)], 29, 35, True),
        ([(0, 40)], 29, 5, False),
        ([(0, 40)], 29, 45, False),
        ([(0, 40)], 10, 35, False),
        ([(0, 30), (0, 40)], 29, 35, False),
    ],
)
def test_a_call_whose_output_had_no_topic_runs_again_only_after_a_rebalance(outputs, outage, stop, allowed):
    faults = [
        Fault("outage-missing-topic", "downstream", outage, outage + 9),
        Fault("stop", "one", stop, stop),
    ]
    journals = {"one": call(0, 30, 31), "two": call(0, 40, 41)}
    result = check_journals(journals, keys="a", outputs=outputs, faults=faults)
    assert set(result.violations) == (set() if allowed else {"repeated"})


@pytest.mark.parametrize(
    ("calls", "options", "found"),
    [
        (call(2, 5, 6) + call(3, 7, 8), {}, set()),
        (call(0, 1, 2, FAILED) + call(2, 5, 6) + call(3, 7, 8), {}, set()),
        (call(0, 1, 2) + call(2, 5, 6) + call(3, 7, 8), {"outputs": [(2, 5), (3, 7)]}, set()),
        (call(0, 1, 9) + call(2, 5, 6) + call(3, 7, 8), {"outputs": [(2, 5), (3, 7), (0, 1)]}, set()),
        (call(1, 1, 2) + call(2, 5, 6) + call(3, 7, 8), {}, {"lost", "order"}),
        (call(3, 7, 8), {}, {"lost", "order"}),
        (call(2, 5, 6), {}, {"lost"}),
        (call(3, 5, 6) + call(2, 7, 8), {}, {"order"}),
    ],
)
def test_a_deletion_excuses_only_the_old_records_that_were_not_reached(calls, options, found):
    result = check_journals({"one": calls}, keys="aaaa", topics=["old", "old", "new", "new"], **options)
    assert set(result.violations) == found


@pytest.mark.parametrize(("recreated", "allowed"), [(9, True), (1, False), (15, False)])
def test_a_new_topics_record_may_repeat_if_it_was_read_before_the_topic_was_noticed(recreated, allowed):
    faults = [Fault("recreate", "topic", recreated, recreated + 1)]
    result = check_journals(
        {"one": call(0, 10, 11) + call(0, 20, 21)}, keys="a", topics=["new"], faults=faults
    )
    assert set(result.violations) == (set() if allowed else {"repeated"})


def test_the_seed_fixes_records_and_faults():
    one, same, other = (Plan(seed=seed, records=1000) for seed in (1, 1, 2))
    assert one.steps() == same.steps() != other.steps()
    assert list(one.contents()) == list(same.contents()) != list(other.contents())
    assert len(one.steps()) == 100
    assert {step.kind for step in one.steps()} == set(FAULTS)


def test_a_record_that_was_ignored_may_get_its_first_output_from_a_repeat():
    journals = {"one": call(0, 1, 2, IGNORED) + call(1, 3, 4), "two": call(0, 11, 12) + call(1, 13, 14)}
    outputs = [(1, 3), (0, 11), (1, 13)]
    assert not check_journals(journals, outputs=outputs, faults=[Fault("kill", "one", 5, 5)]).violations
