"""One group's place in one topic: reads it, plans a move, and carries that out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TypeVar
from uuid import UUID

from kio.schema.errors import ErrorCode

from guardian.consume.group.committed import Committed, read_commits
from guardian.errors import GuardianError
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.commits import commit_offsets, committed_offsets, delete_offsets
from guardian.kafka.admin.errors import RequestError, error_in
from guardian.kafka.admin.members import describe_groups
from guardian.kafka.admin.topics import EARLIEST, LATEST, Leaders
from guardian.kafka.settings import Settings
from guardian.offsets import plan
from guardian.offsets.plan import Move, Partition
from guardian.offsets.records import Found, RecordFinder

T = TypeVar("T")

_TIMEOUT = 30.0
_RUNNING = "it has members; stop them first, and wait for the session of any that crashed or is static to end"
_REFUSALS = {
    ErrorCode.unknown_member_id: _RUNNING,
    ErrorCode.illegal_generation: _RUNNING,
    ErrorCode.rebalance_in_progress: _RUNNING,
    ErrorCode.non_empty_group: _RUNNING,
    ErrorCode.group_subscribed_to_topic: _RUNNING,
    ErrorCode.group_authorization_failed: "denied; it needs {right} on the group",
    ErrorCode.topic_authorization_failed: "denied; it needs Read on the topic",
}


class GroupOffsets(ExitStack):
    """A context manager. Making one reads the group and the topic, and changes nothing."""

    def __init__(self, kafka: Settings, group: str, topic: str) -> None:
        super().__init__()
        self.group, self.topic = group, topic
        with ExitStack() as stack:
            self._admin = stack.enter_context(Admin(kafka, _TIMEOUT))
            self._description = _checked(describe_groups(self._admin, [group])[group], f"group {group}")
            self._check_kind()
            self._read_partitions()
            self._records = stack.enter_context(closing(RecordFinder(kafka, group, topic)))
            self.push(stack.pop_all())

    @property
    def running(self) -> bool:
        return self._description.state not in ("empty", "dead")

    def skip(self, cutoff: int) -> list[Move]:
        """To the first waiting record that is not older than `cutoff`. Older ones that follow it stay."""
        self._check_reads_topic()
        waiting = self._records.first({p.number: range(p.position, p.stable_end) for p in self.partitions})
        stale = [
            p
            for p in self.partitions
            if p.number in waiting and (waiting[p.number].timestamp or cutoff) < cutoff
        ]
        # Kafka's index gives the first such record of the whole log. If timestamps are out of order, that
        # one may be consumed already; it may also be aborted, or a transaction's marker. So read on from there.
        indexed = self._offsets(cutoff)
        spans = {p.number: range(max(p.position, indexed.get(p.number, p.end)), p.stable_end) for p in stale}
        fresh = self._records.first(spans, cutoff)

        def move(partition: Partition) -> Move:
            first = waiting.get(partition.number)
            if first and first.timestamp is None:
                return plan.stay(partition, "its next record has no timestamp")
            if partition.number not in spans:
                return plan.skip(partition, min(partition.position, partition.stable_end))
            return plan.skip(partition, fresh.get(partition.number, Found(partition.stable_end, None)).offset)

        return list(map(move, self.partitions))

    def skip_all(self) -> list[Move]:
        """Whatever the timestamps, which a producer's fast clock puts in the future."""
        self._check_reads_topic()
        return [plan.skip(p, p.stable_end) for p in self.partitions]

    def rewind(self, since: int) -> list[Move]:
        """To the first record that is dated `since` or later. Older ones that follow it repeat too."""
        self._check_reads_topic()
        indexed = self._offsets(since)
        return [plan.rewind(p, indexed.get(p.number, p.end)) for p in self.partitions]

    def set(self, commits: Mapping[int, Committed]) -> list[Move]:
        if unknown := commits.keys() - {p.number for p in self.partitions}:
            raise GuardianError(f"topic {self.topic} has no partition {min(unknown)}")
        return [plan.set_to(p, commits[p.number]) for p in self.partitions if p.number in commits]

    def first_affected(self, moves: Sequence[Move]) -> dict[int, Found]:
        """By partition, the first record between its old and its new offset."""
        spans = {}
        for move in moves:
            if move.skipped or move.repeated:
                p = move.partition
                low, high = sorted((p.position, max(move.commit.offset, p.start)))
                spans[p.number] = range(low, min(p.stable_end, high if p.commit.offset >= 0 else p.end))
        return self._records.first(spans)

    def check_stopped(self) -> None:
        if self.running:
            raise GuardianError(f"cannot move group {self.group}: {_RUNNING}")

    def apply(self, moves: Sequence[Move]) -> None:
        """Kafka itself refuses the commits if a member has joined meanwhile."""
        before = self.topic_id, [p.commit for p in self.partitions]
        self._read_partitions()
        if before != (self.topic_id, [p.commit for p in self.partitions]):
            raise GuardianError(
                f"group {self.group} has committed, or its topic has changed, since this plan was made; "
                "nothing was moved, so do not undo it"
            )
        new = {move.partition.number: move.commit for move in moves if move.changes}
        # Deletions go first: they need more rights, and a refusal should leave everything as it was.
        deleted = [number for number, commit in new.items() if commit.offset < 0]
        if deleted:
            self._check_written(delete_offsets(self._admin, self.group, self.topic, deleted), "Delete")
        if written := {number: commit for number, commit in new.items() if commit.offset >= 0}:
            self._check_written(commit_offsets(self._admin, self.group, self.topic, written), "Read")

    def _check_written(self, error: RequestError | None, right: str) -> None:
        if error:
            reason = (
                _REFUSALS.get(error.code, "").format(right=right)
                or f"{error}; some partitions may have moved"
            )
            raise GuardianError(f"cannot move group {self.group}: {reason}")

    def _check_kind(self) -> None:
        kind = self._description.kind
        if kind == "share":
            raise GuardianError(
                f"{self.group} is a share group, whose acknowledgements could not be restored after a move; "
                "use kafka-share-groups.sh --reset-offsets"
            )
        if kind not in (None, "classic", "consumer", "streams"):
            raise GuardianError(f"{self.group} is a group of the kind {kind}, which has no offsets in topics")

    def _check_reads_topic(self) -> None:
        """A misspelt name must not make a new group, or give a group commits on another's topic."""
        if any(p.commit.offset >= 0 for p in self.partitions):
            return
        others = _checked(
            committed_offsets(self._admin, {self.group: None})[self.group], f"group {self.group}"
        )
        if others:
            names = ", ".join(sorted(others)[:5])
            raise GuardianError(
                f"group {self.group} has no commit on {self.topic}; it has commits on {names}"
            )
        if self._description.state == "dead":
            raise GuardianError(f"there is no group {self.group}")

    def _read_partitions(self) -> None:
        [topic] = self._admin.metadata([self.topic]).topics
        _checked(error_in(topic), f"topic {self.topic}")
        self.topic_id: UUID | None = getattr(topic, "topic_id", None)
        leaders = {(self.topic, each.partition_index): each.leader_id for each in topic.partitions}
        self._ids, self._leaders = sorted(leaders), Leaders(self._admin, leaders)
        try:
            commits = read_commits(self._admin, self.group, self._ids)
        except RequestError as error:
            pending = error.code is ErrorCode.unstable_offset_commit
            reason = "an open transaction may still change its commits" if pending else error
            raise GuardianError(f"group {self.group}: {reason}") from None
        starts, stable, ends = (
            self._offsets(EARLIEST),
            self._offsets(LATEST, stable=True),
            self._offsets(LATEST),
        )
        self.partitions = [
            Partition(n, starts[n], stable[n], ends[n], commits[name, n], self.topic_id)
            for name, n in self._ids
        ]

    def _offsets(self, timestamp: int, *, stable: bool = False) -> dict[int, int]:
        """A partition is left out if it has no record that late."""
        answers = self._leaders.offsets(self._ids, timestamp, read_committed=stable)
        offsets = {n: _checked(answer, f"{name}[{n}]").offset for (name, n), answer in answers.items()}
        return {number: offset for number, offset in offsets.items() if offset >= 0}


def _checked(result: T | RequestError, subject: str) -> T:
    if isinstance(result, RequestError):
        raise GuardianError(f"{subject}: {result}")
    return result
