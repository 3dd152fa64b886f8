import pytest

from tests.campaign.checker import Evidence, Fault, WrittenRecord, check
from tests.campaign.journal import FAILED, HANDLED, STARTED
from tests.campaign.plan import FAULTS, Plan


def call(number, start, end, outcome=HANDLED):
    return [(start, number, STARTED), (end, number, outcome)]


def check_journals(journals, *, keys="aa", always_failing=(), dead_letters=(), faults=()):
    written = [
        WrittenRecord(number, key, f"@{number}", number in always_failing) for number, key in enumerate(keys)
    ]
    return check(Evidence(written, journals, list(dead_letters), list(faults)))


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


def test_the_seed_fixes_records_and_faults():
    one, same, other = (Plan(seed=seed, records=1000) for seed in (1, 1, 2))
    assert one.steps() == same.steps() != other.steps()
    assert list(one.contents()) == list(same.contents()) != list(other.contents())
    assert len(one.steps()) == 100
    assert {step.kind for step in one.steps()} == set(FAULTS)
