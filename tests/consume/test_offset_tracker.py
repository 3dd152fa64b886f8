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
            remembered = commit_metadata.decode(checkpoint.offset, commit_metadata.encode(*checkpoint[:2]))
            assert {o for o in log if o < checkpoint.offset or any(o in run for run in remembered)} == done
            tracker = OffsetTracker(checkpoint.offset, remembered)
            unread = sorted(offset for offset in log if offset >= checkpoint.offset)


def test_the_commit_waits_for_the_oldest_record():
    tracker = OffsetTracker(10)
    for offset in 10, 11, 12, 13:
        tracker.add([offset], 0)
    tracker.finish(13)
    tracker.finish(11)
    assert tracker.checkpoint()[:2] == (10, [range(11, 12), range(13, 14)])
    tracker.finish(10)
    assert tracker.checkpoint()[:2] == (12, [range(13, 14)])


def test_a_record_that_comes_twice_is_taken_once():
    tracker = OffsetTracker()
    assert [tracker.add(offsets, 0) for offsets in ([4, 5], [5], [4, 5, 6])] == [[4, 5], [], [6]]


def test_nothing_is_committed_before_a_position_is_known():
    tracker = OffsetTracker()
    assert tracker.checkpoint() is None
    tracker.advance(7)
    assert tracker.checkpoint()[:2] == (7, [])


def test_a_commit_has_the_leader_epoch_of_the_record_before_it():
    tracker, epochs = OffsetTracker(10, leader_epoch=1), []
    for offset, epoch in (10, 2), (11, 2), (12, 5):
        tracker.begin_epoch(offset, epoch)
        tracker.add([offset], 0)
    for offset in 10, 11, 12:
        epochs.append(tracker.checkpoint().leader_epoch)
        tracker.finish(offset)
    assert [*epochs, tracker.checkpoint().leader_epoch] == [1, 2, 2, 5]


def test_records_of_a_later_leader_are_not_taken_for_those_that_an_earlier_owner_finished():
    log = commit_metadata.LogIdentity(None, 1, leader_epoch=3)
    tracker = OffsetTracker(10, [range(11, 15)], 2, log)
    assert tracker.checkpoint() == (10, [range(11, 15)], 2, log)
    tracker.begin_epoch(11, 3)
    tracker.begin_epoch(13, 4)
    assert tracker.add(range(10, 16), 0) == [10, 13, 14, 15]
    assert tracker.checkpoint() == (10, [range(11, 13)], 2, log._replace(leader_epoch=4))
