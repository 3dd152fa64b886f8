import pytest

from guardian.consume.backpressure.pause import HandlerLoad, PausePolicy
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import Scheduler

BUSY, IDLE = HandlerLoad(), HandlerLoad(idle_workers=True)


def setup(count=2, records=100, size=10**9):
    scheduler = Scheduler()
    partitions = [scheduler.assign(("t", number), OffsetTracker(0)) for number in range(count)]
    policy = PausePolicy(scheduler, records, size)
    policy.record_size = 1
    return scheduler, policy, partitions


def add(scheduler, partition, count, key=None, size=1):
    start = partition.offsets.position
    for offset in partition.offsets.add(range(start, start + count), 0):
        scheduler.add(partition, [(offset, key, size, None)], 0)


@pytest.mark.parametrize(("limits", "reason"), [({}, "records"), ({"records": 1000, "size": 100}, "bytes")])
def test_reading_stops_at_the_limit_pauses_a_second_later_and_resumes_at_half(limits, reason):
    scheduler, policy, partitions = setup(**limits)
    add(scheduler, partitions[0], 100)
    assert (policy.decide(0, BUSY), policy.paused()) == (0, {})
    scheduler.finish(scheduler.take(49))
    assert (policy.decide(0.9, BUSY), policy.paused()) == (0, {})
    assert (policy.decide(1, BUSY), policy.paused()) == (None, dict.fromkeys(partitions, reason))
    scheduler.finish(scheduler.take(1))
    assert policy.decide(1.1, BUSY) > 0
    assert policy.paused() == {}


def test_touching_the_limit_briefly_never_pauses():
    scheduler, policy, partitions = setup()
    for second in range(10):
        add(scheduler, partitions[0], 100 - scheduler.records)
        assert policy.decide(second, BUSY) == 0
        scheduler.finish(scheduler.take(50))
        assert policy.decide(second + 0.5, BUSY) > 0
        assert policy.paused() == {}


@pytest.mark.parametrize("load", [BUSY, IDLE])
def test_a_blocked_partition_leaves_room_for_the_others(load):
    scheduler, policy, partitions = setup(count=8, records=1000)
    while room := policy.decide(0, load):
        add(scheduler, partitions[0], room, key="stuck")
    policy.decide(1, IDLE)
    policy.decide(2, IDLE)
    assert policy.decide(3, IDLE) > 0
    assert policy.paused() == {partitions[0]: "blocked"}
    assert scheduler.records <= 820


def test_many_slightly_blocked_partitions_do_not_stall_the_rest():
    scheduler, policy, partitions = setup(count=51, records=1000)
    for partition in partitions[1:]:
        add(scheduler, partition, 19, key="stuck")
    add(scheduler, partitions[0], 50)
    assert policy.decide(0, BUSY) == 0
    assert policy.decide(1, BUSY) is None
    scheduler.finish([job for job in scheduler.ready if job.partition is partitions[0]])
    rooms = [policy.decide(now, IDLE) for now in range(2, 6)]
    assert rooms[-1] > 0
    assert policy.paused() == dict.fromkeys(partitions[1:], "blocked")


def test_large_records_are_read_few_at_a_time():
    _, policy, _ = setup(count=8, records=10_000, size=64 * 2**20)
    policy.record_size = 2**20
    assert policy.decide(0, BUSY) == 4
