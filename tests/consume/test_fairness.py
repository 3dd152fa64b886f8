import pytest

from guardian.consume.group.fairness import FetchFairness
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import PartitionState

ROUND = 4 * 2**20


@pytest.fixture
def uneven():
    """Of three backlogged partitions, only the first has been read, so it is paused."""
    partitions = [PartitionState(("t", number), OffsetTracker(0), {}) for number in range(3)]
    fairness = FetchFairness(lambda partition: 100)
    fairness.update(ROUND, partitions, now=0)
    partitions[0].offsets.position = 10
    fairness.update(ROUND, partitions, now=1)
    assert fairness.paused == {partitions[0].tp}
    return fairness, partitions


def test_partitions_are_paused_until_each_has_been_read(uneven):
    fairness, partitions = uneven
    partitions[1].offsets.position = 10
    fairness.update(ROUND, partitions, now=2)
    assert fairness.paused == {partition.tp for partition in partitions[:2]}
    partitions[2].offsets.position = 10
    fairness.update(ROUND, partitions, now=3)
    assert fairness.paused == set()


@pytest.mark.parametrize("size", [0, 100], ids=["nothing comes", "a trickle comes"])
def test_a_partition_that_cannot_be_read_holds_nobody_up(uneven, size):
    fairness, partitions = uneven
    partitions[1].offsets.position = 100
    fairness.update(size, partitions, now=2)
    assert fairness.paused == set()
