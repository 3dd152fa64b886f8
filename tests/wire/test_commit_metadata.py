import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.wire import commit_metadata


def ranges(committed, pairs):
    finished, position = [], committed
    for gap, length in pairs:
        finished.append(range(position + gap, position := position + gap + length))
    return finished


@given(
    st.integers(0, 2**60),
    st.lists(st.tuples(st.integers(0, 2**40), st.integers(1, 2**40))),
    st.integers(0, 300),
)
def test_the_lowest_ranges_that_fit_survive_a_round_trip(committed, pairs, limit):
    finished = ranges(committed, pairs)
    assert commit_metadata.decode(committed, commit_metadata.encode(committed, finished)) == finished
    short = commit_metadata.encode(committed, finished, limit)
    kept = commit_metadata.decode(committed, short)
    assert len(short) <= limit
    assert kept == finished[: len(kept)]


def test_the_highest_ranges_are_left_out_when_not_all_fit():
    rng = random.Random(1)
    finished = ranges(0, [(1, rng.randint(1, 50)) for _ in range(30_000)])
    text = commit_metadata.encode(0, finished)
    kept = commit_metadata.decode(0, text)
    assert len(text) < 4096
    assert len(kept) > 2000
    assert kept == finished[: len(kept)]


@pytest.mark.parametrize("ending", ["\0", ""], ids=["as Kafka holds it", "as confluent-kafka reads it"])
def test_version_1_as_stored_is_readable(ending):
    stored = "guardian:1:10:eJxjZGa7wg4AAdcA5g==" + ending
    assert commit_metadata.decode(10, stored) == [range(11, 14), range(20, 1000)]


def test_metadata_left_from_another_offset_is_ignored():
    assert commit_metadata.decode(0, commit_metadata.encode(10, [range(11, 14)])) == []


@pytest.mark.parametrize(
    "text", [None, "", "kafka-streams", "guardian:2:0:AAAA", "guardian:1:0:AAAA", "guardian:1:0:A"]
)
def test_foreign_or_damaged_metadata_has_no_ranges(text):
    assert commit_metadata.decode(0, text) == []
