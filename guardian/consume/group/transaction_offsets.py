"""With `exactly_once`: the offsets that a transaction commits, and the entries that fit with them. No I/O.

Every record that is finished beyond a gap must be named in the commit metadata, or it would be handled again.
Where that would not fit, a partition's records beyond its first gap stay staged.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, KeysView, Sequence
from itertools import accumulate
from typing import NamedTuple

from confluent_kafka import TopicPartition

from guardian.consume.processing.offsets import Checkpoint
from guardian.consume.processing.scheduler import PartitionState
from guardian.consume.processing.staging import Entry, in_order
from guardian.wire import commit_metadata

_MIN_BYTES, _MAX_BYTES = 64 * 1024, 8 * 2**20  # Of outputs in one transaction.
_DEFAULT_BROKER_LIMIT = 4096  # `offset.metadata.max.bytes`
_MARGIN = 0.95  # A commit that only moves the offset on may compress a little worse, and must fit too.


class Commit(NamedTuple):
    checkpoint: Checkpoint
    metadata: str
    position: int  # How far the partition had been read.


Commits = dict[PartitionState, Commit]


class TransactionOffsets:
    def __init__(self) -> None:
        self._stored: Commits = {}
        self._max_length = commit_metadata.MAX_LENGTH
        self._refused_length = _DEFAULT_BROKER_LIMIT
        self._max_bytes = _MAX_BYTES

    @property
    def partitions(self) -> KeysView[PartitionState]:
        return self._stored.keys()

    @property
    def have_moved(self) -> bool:
        """Whether there may be an offset to commit even with no entry, as after a transaction's marker."""
        return any(p.offsets.position != stored.position for p, stored in self._stored.items())

    def add(self, partition: PartitionState) -> None:
        """Its start counts as not stored, since it may have come from `auto.offset.reset`."""
        if start := partition.offsets.checkpoint():
            self._stored[partition] = Commit(start._replace(offset=-1), "", -1)

    def remove(self, partition: PartitionState) -> None:
        self._stored.pop(partition, None)

    def stored(self, commits: Commits) -> None:
        self._stored |= commits

    def shrink(self, refused: Commits) -> None:
        """The broker allows less metadata than the default."""
        self._refused_length = max(len(commit.metadata) for commit in refused.values())
        self._max_length = min(self._max_length, self._refused_length) * 3 // 4

    def adapt_size(self, last: int, *, was_slow: bool) -> None:
        """Keep transactions well within their timeout, also on a slow link or under a quota."""
        size = last // 2 if was_slow and last > _MIN_BYTES else self._max_bytes * 5 // 4
        self._max_bytes = max(_MIN_BYTES, min(size, _MAX_BYTES))

    def fit(
        self, entries: list[Entry], partitions: Collection[PartitionState]
    ) -> tuple[list[Entry], Commits]:
        """Those of the entries that one transaction can hold, and its commits."""
        fitting, commits = self._fit_metadata(entries, partitions)
        if len(fitting) < len(entries):
            for entry in set(entries).difference(fitting):
                entry.staging.did_not_fit(entry)
        if len(fitting) > 1 and sum(entry.size for entry in fitting) > self._max_bytes:
            oldest = sorted(fitting, key=lambda entry: (entry.jobs[0].read_at, entry.jobs[0].offset))
            count = 1 + bisect_left(list(accumulate(entry.size for entry in oldest)), self._max_bytes)
            fewer = self._fit_metadata(oldest[:count], partitions)
            if fewer[0]:
                return fewer
        return fitting, commits

    def _fit_metadata(
        self, entries: list[Entry], partitions: Collection[PartitionState]
    ) -> tuple[list[Entry], Commits]:
        while True:
            finishing = defaultdict[PartitionState, set[int]](set)
            for entry in entries:
                for job in entry.jobs:
                    finishing[job.partition].add(job.offset)
            commits: Commits = {}
            ends: dict[PartitionState, int] = {}
            for partition in partitions:
                offsets, stored = finishing.get(partition, set()), self._stored[partition]
                if not offsets and partition.offsets.position == stored.position:
                    continue
                checkpoint = _checkpoint(partition, offsets, stored.checkpoint.finished)
                if (metadata := self._encode(checkpoint, offsets)) is None:
                    ends[partition] = checkpoint.offset
                elif offsets or checkpoint != stored.checkpoint:
                    commits[partition] = Commit(checkpoint, metadata, partition.offsets.position)
                else:
                    self._stored[partition] = stored._replace(position=partition.offsets.position)
            fitting = _before(entries, ends) if ends else entries
            if len(fitting) == len(entries):
                return [e for e in entries if all(j.partition in commits for j in e.jobs)], commits
            entries = fitting

    def _encode(self, checkpoint: Checkpoint, finishing: Collection[int]) -> str | None:
        offset, finished, _, log = checkpoint
        if not finished:
            return commit_metadata.encode(offset, [], self._max_length, log)
        metadata = commit_metadata.encode_whole(offset, finished, log)
        adds_nothing = max(finishing, default=-1) < offset
        room = self._refused_length if adds_nothing else self._max_length * _MARGIN
        return metadata if metadata and len(metadata) < room else None


def for_kafka(commits: Commits) -> list[TopicPartition]:
    return [
        TopicPartition(*partition.tp, checkpoint.offset, metadata, checkpoint.leader_epoch)
        for partition, (checkpoint, metadata, _) in commits.items()
    ]


def _before(entries: list[Entry], ends: dict[PartitionState, int]) -> list[Entry]:
    return in_order(
        entries, lambda e: all(j.partition not in ends or j.offset < ends[j.partition] for j in e.jobs)
    )


def _checkpoint(partition: PartitionState, finishing: set[int], stored: Sequence[range]) -> Checkpoint:
    """Ranges that hold no finished record are left out. In a compacted topic, those alone could fill the metadata."""
    checkpoint = partition.offsets.checkpoint(finishing)
    assert checkpoint
    marks = sorted(finishing.union(*((run[0], run[-1]) for run in stored)))
    runs = [
        run for run in checkpoint.finished if bisect_left(marks, run.start) < bisect_left(marks, run.stop)
    ]
    return checkpoint._replace(finished=runs)
