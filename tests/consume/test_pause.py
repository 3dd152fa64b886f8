import pytest

from guardian.consume.backpressure.pause import PausePolicy, Pressure
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import Scheduler

BUSY, STARVING = Pressure(), Pressure(starving=True)


def setup(partitions=2, records=100, size=10**9):
    scheduler = Scheduler()
    claims = [scheduler.open("t", number, OffsetTracker(0)) for number in range(partitions)]
    policy = PausePolicy(scheduler, records, size)
    policy.record_size = 1
    return scheduler, policy, claims


def add(scheduler, claim, count, key=None, size=1):
    for _ in range(count):
        scheduler.add(claim, [(claim.ledger.position, key, size, None)], 0)


@pytest.mark.parametrize(("limits", "reason"), [({}, "records"), ({"records": 1000, "size": 100}, "bytes")])
def test_taking_stops_at_the_limit_pauses_a_second_later_and_resumes_at_half(limits, reason):
    scheduler, policy, claims = setup(**limits)
    add(scheduler, claims[0], 100)
    assert (policy.decide(0, BUSY), policy.paused()) == (0, {})
    scheduler.finish(scheduler.take(49))
    assert (policy.decide(0.9, BUSY), policy.paused()) == (0, {})
    assert (policy.decide(1, BUSY), policy.paused()) == (None, dict.fromkeys(claims, reason))
    scheduler.finish(scheduler.take(1))
    assert policy.decide(1.1, BUSY) > 0
    assert policy.paused() == {}


def test_touching_the_limit_briefly_never_pauses():
    scheduler, policy, claims = setup()
    for second in range(10):
        add(scheduler, claims[0], 100 - scheduler.records)
        assert policy.decide(second, BUSY) == 0
        scheduler.finish(scheduler.take(50))
        assert policy.decide(second + 0.5, BUSY) > 0
        assert policy.paused() == {}


@pytest.mark.parametrize("pressure", [BUSY, STARVING])
def test_a_blocked_partition_leaves_room_for_the_others(pressure):
    scheduler, policy, claims = setup(partitions=8, records=1000)
    while room := policy.decide(0, pressure):
        add(scheduler, claims[0], room, key="stuck")
    policy.decide(1, STARVING)
    policy.decide(2, STARVING)
    assert policy.decide(3, STARVING) > 0
    assert policy.paused() == {claims[0]: "blocked"}
    assert scheduler.records <= 820


def test_many_slightly_blocked_partitions_do_not_stall_the_rest():
    scheduler, policy, claims = setup(partitions=51, records=1000)
    for claim in claims[1:]:
        add(scheduler, claim, 19, key="stuck")
    add(scheduler, claims[0], 50)
    assert policy.decide(0, BUSY) == 0
    assert policy.decide(1, BUSY) is None
    scheduler.finish([job for job in scheduler.ready if job.claim is claims[0]])
    rooms = [policy.decide(now, STARVING) for now in range(2, 6)]
    assert rooms[-1] > 0
    assert policy.paused() == dict.fromkeys(claims[1:], "blocked")


def test_large_records_are_read_few_at_a_time():
    _, policy, _ = setup(partitions=8, records=10_000, size=64 * 2**20)
    policy.record_size = 2**20
    assert policy.decide(0, BUSY) == 4


def test_a_quick_handler_gets_large_reads_only_while_no_partition_is_blocked():
    scheduler, policy, claims = setup(partitions=8, records=1600)
    quick = Pressure(starving=True, quick=True)
    assert (policy.decide(0, STARVING), policy.decide(0, quick)) == (100, 400)
    add(scheduler, claims[0], 400, key="stuck")
    assert [policy.decide(now, quick) for now in (1, 2, 3)][-1] == (1600 - 400) // 16
