from hypothesis import given
from hypothesis import strategies as st

from guardian.consume.processing.offsets import OffsetTracker
from guardian.wire import commit_metadata


@given(st.sets(st.integers(0, 60), min_size=1), st.randoms(use_true_random=True))
def test_no_record_is_lost_or_repeated_across_restarts(log, noise):
    """A log with gaps is read and finished in any order, by owners that hand over through a commit."""
    done, ledger, unread = set(), OffsetTracker(), sorted(log)
    for _ in range(120):
        step = noise.choice(["take", "take", "finish", "finish", "restart"])
        if step == "take" and unread:
            offset = unread.pop(0)
            assert ledger.take(offset, 0) == (offset not in done)
        elif step == "finish" and ledger.unfinished:
            done.add(offset := noise.choice(list(ledger.unfinished)))
            ledger.finish(offset)
        elif step == "restart" and (checkpoint := ledger.checkpoint()):
            remembered = commit_metadata.decode(checkpoint.offset, commit_metadata.encode(*checkpoint))
            assert {o for o in log if o < checkpoint.offset or any(o in run for run in remembered)} == done
            ledger = OffsetTracker(checkpoint.offset, remembered)
            unread = sorted(offset for offset in log if offset >= checkpoint.offset)


def test_the_commit_waits_for_the_oldest_record():
    ledger = OffsetTracker(10)
    for offset in 10, 11, 12, 13:
        ledger.take(offset, 0)
    ledger.finish(13)
    ledger.finish(11)
    assert ledger.checkpoint() == (10, [range(11, 12), range(13, 14)])
    ledger.finish(10)
    assert ledger.checkpoint() == (12, [range(13, 14)])


def test_a_record_that_comes_twice_is_taken_once():
    ledger = OffsetTracker()
    assert [ledger.take(offset, 0) for offset in (4, 5, 5, 4, 6)] == [True, True, False, False, True]


def test_nothing_is_committed_before_a_position_is_known():
    ledger = OffsetTracker()
    assert ledger.checkpoint() is None
    ledger.reach(7)
    assert ledger.checkpoint() == (7, [])
