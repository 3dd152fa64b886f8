import base64
import random
import zlib
from uuid import UUID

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
    assert commit_metadata.decode_with_log(10, stored) == ([range(11, 14), range(20, 1000)], None)


@pytest.mark.parametrize("topic_id", [UUID(int=2**127 + 5), None])
@pytest.mark.parametrize("finished", [[], [range(11, 14)]])
def test_the_log_follows_the_ranges_where_an_older_reader_ignores_it(topic_id, finished):
    log = commit_metadata.LogIdentity(topic_id, 12, 7)
    text = commit_metadata.encode(10, finished, log=log)
    assert commit_metadata.decode_with_log(10, text + "\0") == (finished, log)
    assert commit_metadata.decode_with_log(9, text) == ([], None)
    data = base64.b64decode(text.removeprefix("guardian:1:10:"))
    assert zlib.decompressobj().decompress(data) == (b"\1\3" if finished else b"")


def test_the_log_as_stored_is_readable():
    log = commit_metadata.LogIdentity(UUID(int=1), 12, 7)
    assert commit_metadata.decode_with_log(
        10, "guardian:1:10:eJxjZAYAAAcABQAAAAAAAAAAAAAAAAAAAAEAAAAMAAAABw=="
    ) == ([range(11, 14)], log)


def test_ranges_are_left_out_before_the_log_is():
    log, finished = (
        commit_metadata.LogIdentity(UUID(int=1), 1),
        [range(n * n, n * n + 1) for n in range(1, 99)],
    )
    assert commit_metadata.decode_with_log(0, commit_metadata.encode(0, finished, 58, log)) == ([], log)
    assert commit_metadata.encode(0, finished, 40, log) == ""


def test_metadata_left_from_another_offset_is_ignored():
    assert commit_metadata.decode(0, commit_metadata.encode(10, [range(11, 14)])) == []


@pytest.mark.parametrize(
    "text", [None, "", "kafka-streams", "guardian:2:0:AAAA", "guardian:1:0:AAAA", "guardian:1:0:A"]
)
def test_foreign_or_damaged_metadata_has_no_ranges(text):
    assert commit_metadata.decode(0, text) == []
