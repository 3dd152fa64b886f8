import pytest

from guardian.consume.group.fairness import FetchFairness
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import PartitionState

TURN = 4 * 2**20


@pytest.fixture
def uneven():
    """Of three backlogged partitions, only the first has been read, so it rests."""
    claims = [PartitionState("t", number, OffsetTracker(0), {}) for number in range(3)]
    turns = FetchFairness(lambda claim: 100)
    turns.note(TURN, claims, now=0)
    claims[0].position = 10
    turns.note(TURN, claims, now=1)
    assert turns.resting == {claims[0].place}
    return turns, claims


def test_partitions_rest_until_each_has_had_its_turn(uneven):
    turns, claims = uneven
    claims[1].position = 10
    turns.note(TURN, claims, now=2)
    assert turns.resting == {claim.place for claim in claims[:2]}
    claims[2].position = 10
    turns.note(TURN, claims, now=3)
    assert turns.resting == set()


@pytest.mark.parametrize("size", [0, 100], ids=["nothing comes", "a trickle comes"])
def test_a_partition_that_cannot_be_read_holds_nobody_up(uneven, size):
    turns, claims = uneven
    claims[1].position = 100
    turns.note(size, claims, now=2)
    assert turns.resting == set()
