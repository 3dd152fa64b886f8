"""Decides each partition's new commit. It does no I/O.

A skip never makes a record repeat, and a rewind never skips one. That includes the records beyond the offset that
Guardian's commit metadata marks as finished. Other clients' metadata describes the old offset, and is dropped.
"""

from dataclasses import dataclass, replace
from uuid import UUID

from guardian.consume.group.committed import Committed
from guardian.wire import commit_metadata
from guardian.wire.commit_metadata import LogIdentity


@dataclass(frozen=True)
class Partition:
    number: int
    start: int
    stable_end: int  # Where the oldest open transaction begins, or else `end`.
    end: int
    commit: Committed
    topic_id: UUID | None

    @property
    def progress(self) -> tuple[int, list[range], LogIdentity | None]:
        """Where the group would go on, what is finished beyond that, and the log that its next commit names."""
        finished, log = commit_metadata.decode_with_log(self.commit.offset, self.commit.metadata)
        if log and log.topic_id and self.topic_id and log.topic_id != self.topic_id:
            # The commit was for a topic that is deleted.
            return self.start, [], LogIdentity(self.topic_id, 0)
        position = max(self.commit.offset, self.start)
        return position, _within(finished, position, self.end), log

    @property
    def position(self) -> int:
        return self.progress[0]


@dataclass(frozen=True)
class Move:
    partition: Partition
    commit: Committed
    # These count offsets. Compaction and transactions leave some without a record.
    skipped: int = 0
    repeated: int = 0
    note: str = ""

    @property
    def changes(self) -> bool:
        return self.commit != self.partition.commit


def stay(partition: Partition, note: str = "") -> Move:
    return Move(partition, partition.commit, note=note)


def skip(partition: Partition, target: int) -> Move:
    position, finished, log = partition.progress
    if position > partition.end:
        return stay(partition, "its commit is beyond the end of the log")
    stopped = target == partition.stable_end < partition.end
    note = "an open transaction holds back the records after this" if stopped else ""
    if target <= position:
        return stay(partition, note)
    target = next((each.stop for each in finished if target in each), target)
    return _moved(partition, _commit(target, _within(finished, target, partition.end), log), note)


def rewind(partition: Partition, target: int) -> Move:
    position, finished, log = partition.progress
    note = "earlier records have been deleted" if 0 < partition.start == target < partition.end else ""
    if partition.commit.offset < 0:
        # Under auto.offset.reset=earliest, a commit would skip the records before it.
        if target > partition.start:
            advice = f"`guardian offsets set {partition.number}={target}` starts it at that time"
            return stay(partition, f"it has no commit, so auto.offset.reset decides; {advice}")
        return Move(partition, Committed(target, ""), repeated=partition.end - target, note=note)
    kept = _within(finished, position, target)
    if target >= position == partition.commit.offset and kept == finished:
        return stay(partition, note)
    return _moved(partition, _commit(min(position, target), kept, log), note)


def set_to(partition: Partition, commit: Committed) -> Move:
    if commit.offset < 0:
        return (
            stay(partition)
            if partition.commit.offset < 0
            else Move(partition, commit, note="auto.offset.reset will decide")
        )
    inside = partition.start <= commit.offset <= partition.end
    note = (
        "" if inside else f"the log is {partition.start} to {partition.end}, so auto.offset.reset will decide"
    )
    return _moved(partition, commit, note)


def _moved(partition: Partition, commit: Committed, note: str) -> Move:
    old, new = _done(partition), _done(replace(partition, commit=commit))
    either = reached = 0
    for each in sorted(old + new, key=lambda each: each.start):
        either += len(range(max(each.start, reached), each.stop))
        reached = max(reached, each.stop)
    return Move(partition, commit, either - sum(map(len, old)), either - sum(map(len, new)), note)


def _done(partition: Partition) -> list[range]:
    """The offsets that the group would not handle."""
    position, finished, _ = partition.progress
    return [range(partition.start, min(position, partition.end)), *finished]


def _commit(offset: int, finished: list[range], log: LogIdentity | None) -> Committed:
    if log and not finished:
        log = log._replace(leader_epoch=-1)
    # A finished record that is left out would repeat. The broker took the old metadata, which held them all.
    return Committed(offset, commit_metadata.encode_whole(offset, finished, log))


def _within(ranges: list[range], start: int, stop: int) -> list[range]:
    return [part for each in ranges if (part := range(max(each.start, start), min(each.stop, stop)))]
