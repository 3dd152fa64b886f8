import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.wire import commit_metadata


def ranges(committed, pairs):
    runs, position = [], committed
    for gap, length in pairs:
        runs.append(range(position + gap, position := position + gap + length))
    return runs


@given(
    st.integers(0, 2**60),
    st.lists(st.tuples(st.integers(0, 2**40), st.integers(1, 2**40))),
    st.integers(0, 300),
)
def test_the_lowest_ranges_that_fit_come_back(committed, pairs, limit):
    runs = ranges(committed, pairs)
    assert commit_metadata.decode(committed, commit_metadata.encode(committed, runs)) == runs
    short = commit_metadata.encode(committed, runs, limit)
    kept = commit_metadata.decode(committed, short)
    assert len(short) <= limit
    assert kept == runs[: len(kept)]


def test_what_does_not_fit_is_forgotten_from_the_top():
    noise = random.Random(1)
    runs = ranges(0, [(1, noise.randint(1, 50)) for _ in range(30_000)])
    text = commit_metadata.encode(0, runs)
    kept = commit_metadata.decode(0, text)
    assert len(text) < 4096
    assert len(kept) > 2000
    assert kept == runs[: len(kept)]


@pytest.mark.parametrize("ending", ["\0", ""], ids=["as Kafka holds it", "as confluent-kafka reads it"])
def test_version_1_as_stored_opens(ending):
    stored = "guardian:1:10:eJxjZGa7wg4AAdcA5g==" + ending
    assert commit_metadata.decode(10, stored) == [range(11, 14), range(20, 1000)]


def test_metadata_left_from_another_offset_is_ignored():
    assert commit_metadata.decode(0, commit_metadata.encode(10, [range(11, 14)])) == []


@pytest.mark.parametrize(
    "text", [None, "", "kafka-streams", "guardian:2:0:AAAA", "guardian:1:0:AAAA", "guardian:1:0:A"]
)
def test_foreign_or_damaged_metadata_holds_nothing(text):
    assert commit_metadata.decode(0, text) == []
