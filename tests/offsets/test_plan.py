"""Times and plans, without a broker."""

import random
import time
from datetime import datetime
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian import times
from guardian.consume.group.committed import Committed
from guardian.errors import ConfigError
from guardian.offsets import plan, undo
from guardian.wire import commit_metadata

NOW = datetime.fromisoformat("2026-11-01T12:00Z").timestamp()
TOPIC_ID = uuid4()


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "text",
    [
        "2026-11-01T08:30Z", "2026-11-01 09:30:00+01:00", "2026-11-01 08:30 utc", "2026-11-01 03:30 America/New_York",
        "08:30Z", "8:30 UTC", "3h30m", "210m ago", "1793521800", "1793521800000", " 9:30 ", "2026-11-01 09:30",
        "2026-11-01 9:30", "2026-11-01 09:30:00 +0100 CET",
    ],
)  # fmt: skip
def test_each_way_to_write_a_time(text, in_berlin):
    moment = times.parse(text, NOW)
    assert moment.milliseconds == 1793521800000
    assert moment.zone_assumed == text.strip().endswith("9:30")


def test_an_assumed_zone_is_shown_with_that_days_offset(in_berlin):
    assert str(times.parse("2026-07-01 14:30", NOW)) == (
        "2026-07-01 14:30:00 +0200 CEST, which is 2026-07-01 12:30:00 UTC "
        "(no zone was given, so this machine's is assumed)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-10-25 02:30", "clocks changed"),
        ("2026-03-29 02:30 Europe/Berlin", "clocks changed"),
        ("23:00", "in the future"),
        ("08:30 CST", "not a known time zone"),
        ("08:30 Mars/Base", "not a known time zone"),
        # Python reads these as 14:00:00.3, 14:30:00.5 and 05:00.
        *((text, "is not a time") for text in ["2026-07-01 14.30", "2026-07-01 14:30.5", "2026-07-01-05:00"]),
        *(
            (text, "is not a time")
            for text in ["", "30", "01/02/2026", "yesterday", "08:30Z UTC", "0001-01-01"]
        ),
    ],
)
def test_a_time_that_is_not_one_past_moment_is_refused(text, message, in_berlin):
    with pytest.raises(ConfigError, match=message):
        times.parse(text, NOW)


def test_no_time_becomes_one_of_kafkas_negative_timestamps():
    assert times.parse("1969-12-31T23:59:59.999Z", NOW).milliseconds == times.ago(1e30, NOW).milliseconds == 0


def waiting(commit, start):
    finished = commit_metadata.decode(commit.offset, commit.metadata)
    return set(range(max(start, commit.offset), 30)).difference(*finished)


@given(st.integers(0, 10), st.integers(0, 30), st.sets(st.integers(1, 29)), st.integers(0, 30))
def test_a_move_changes_exactly_the_records_on_its_side_of_the_target(start, offset, finished, target):
    ranges = [range(each, each + 1) for each in sorted(finished) if each > offset]
    log = commit_metadata.LogIdentity(TOPIC_ID, 3)
    commit = Committed(offset, commit_metadata.encode(offset, ranges, log=log))
    partition, target = plan.Partition(0, start, 30, 30, commit, TOPIC_ID), max(start, target)
    before = waiting(commit, start)
    for move, after in [
        (plan.skip(partition, target), before - set(range(target))),
        (plan.rewind(partition, target), before | set(range(target, 30))),
    ]:
        assert waiting(move.commit, start) == after
        assert (move.skipped, move.repeated) == (len(before - after), len(after - before))
        assert commit_metadata.decode_with_log(*move.commit[:2])[1] == log


def test_a_move_keeps_all_the_finished_records_of_a_long_commit():
    """Exactly-once consumers write as much metadata as the broker takes."""
    finished = [range(n, n + 1) for n in sorted(random.Random(0).sample(range(2, 100_000, 2), 8000))]
    metadata = commit_metadata.encode_whole(0, finished, None)
    assert len(metadata) > commit_metadata.MAX_LENGTH
    partition = plan.Partition(0, 0, 100_000, 100_000, Committed(0, metadata), TOPIC_ID)
    assert commit_metadata.decode(*plan.skip(partition, 1).commit[:2]) == finished
    assert plan.rewind(partition, finished[-1].start).repeated == 1


def test_a_commit_for_a_deleted_topic_counts_from_the_start_as_in_the_consumer():
    commit = Committed(500, commit_metadata.encode(500, [], log=commit_metadata.LogIdentity(uuid4(), 3)))
    move = plan.skip(plan.Partition(0, 0, 30, 30, commit, TOPIC_ID), 20)
    assert (move.commit.offset, move.skipped) == (20, 20)
    assert commit_metadata.decode_with_log(*move.commit[:2])[1].topic_id == TOPIC_ID


@pytest.mark.parametrize("arguments", [["0"], ["0=-2"], ["0=1", "0=2"], ["0=" + "9" * 19], ["0=1,x,"]])
def test_bad_commits_are_refused(arguments):
    with pytest.raises(ConfigError):
        undo.parse_commits(arguments)
