from hypothesis import given
from hypothesis import strategies as st

from guardian.consume.processing.offsets import OffsetTracker
from guardian.wire import commit_metadata


@given(st.sets(st.integers(0, 60), min_size=1), st.randoms(use_true_random=True))
def test_no_record_is_lost_or_repeated_across_restarts(log, noise):
    """A log with gaps is read and finished in any order, by owners that hand over through a commit."""
    done, tracker, unread = set(), OffsetTracker(), sorted(log)
    for _ in range(120):
        step = noise.choice(["read", "read", "finish", "finish", "restart"])
        if step == "read" and unread:
            offset = unread.pop(0)
            assert tracker.add([offset], 0) == ([] if offset in done else [offset])
        elif step == "finish" and tracker.unfinished:
            done.add(offset := noise.choice(list(tracker.unfinished)))
            tracker.finish(offset)
        elif step == "restart" and (checkpoint := tracker.checkpoint()):
            remembered = commit_metadata.decode(checkpoint.offset, commit_metadata.encode(*checkpoint))
            assert {o for o in log if o < checkpoint.offset or any(o in run for run in remembered)} == done
            tracker = OffsetTracker(checkpoint.offset, remembered)
            unread = sorted(offset for offset in log if offset >= checkpoint.offset)


def test_the_commit_waits_for_the_oldest_record():
    tracker = OffsetTracker(10)
    for offset in 10, 11, 12, 13:
        tracker.add([offset], 0)
    tracker.finish(13)
    tracker.finish(11)
    assert tracker.checkpoint() == (10, [range(11, 12), range(13, 14)])
    tracker.finish(10)
    assert tracker.checkpoint() == (12, [range(13, 14)])


def test_a_record_that_comes_twice_is_taken_once():
    tracker = OffsetTracker()
    assert [tracker.add(offsets, 0) for offsets in ([4, 5], [5], [4, 5, 6])] == [[4, 5], [], [6]]


def test_nothing_is_committed_before_a_position_is_known():
    tracker = OffsetTracker()
    assert tracker.checkpoint() is None
    tracker.advance(7)
    assert tracker.checkpoint() == (7, [])
