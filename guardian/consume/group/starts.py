"""Decides at which offset each newly assigned partition starts.

librdkafka is not left to do it. It would trust a commit that was meant for an earlier topic of the same name,
skip the first records of a new partition under `auto.offset.reset=latest`, and never start a partition whose
coordinator moves at that moment.
"""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import UUID

from confluent_kafka.admin import AdminClient
from kio.schema.errors import ErrorCode

from guardian.consume import log
from guardian.consume.group.committed import Committed
from guardian.consume.group.lookups import LibrdkafkaLookups, Lookups, OwnLookups, Topic
from guardian.consume.group.topics import TopicMonitor
from guardian.consume.processing.offsets import Checkpoint
from guardian.errors import ConfigError, GuardianError
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.topics import EARLIEST, LATEST
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import PartitionId
from guardian.wire.commit_metadata import LogIdentity, decode_with_log

_RESETS = dict.fromkeys(("earliest", "smallest", "beginning"), EARLIEST) | dict.fromkeys(
    ("latest", "largest", "end"), LATEST
)

Starts = dict[PartitionId, Checkpoint | RequestError]


@dataclass(eq=False)
class Unstarted:
    """A partition that is assigned, and stays paused until its start is known."""

    resume: Checkpoint | None = None  # If it was being read: where to go on.
    uncommitted: int | None = None  # If it was being read: where to go on unless there is a commit.
    since: float = field(default_factory=time.monotonic)
    error: RequestError | None = None  # Of the last lookup.


def no_reset(tp: PartitionId, cause: str) -> GuardianError:
    return GuardianError(
        f"{tp[0]}[{tp[1]}] cannot be read: {cause}, and auto.offset.reset forbids choosing an offset; "
        "set the group's offsets with kafka-consumer-groups.sh --reset-offsets, or use auto.offset.reset=earliest"
    )


class StartFinder:
    def __init__(self, settings: Settings, topics: TopicMonitor, admin: AdminClient) -> None:
        self._connection = connection(settings)
        self._group = settings["group.id"]
        self._reset = _RESETS.get(str(settings["auto.offset.reset"]).lower())
        self._read_committed = str(settings.get("isolation.level")).lower() != "read_uncommitted"
        self._topics = topics
        self._fallback = LibrdkafkaLookups(admin)
        self._lookups: Lookups = self._fallback

    def find(self, partitions: Mapping[PartitionId, Unstarted]) -> Starts:
        """Ask the cluster, which blocks. A partition that gets an error is to be asked about again."""
        try:
            # A new client each time: rebalances are rare, and an idle connection may be dropped unnoticed.
            self._lookups = OwnLookups(self._connection)
        except ConfigError as error:
            log.info("looking up offsets with librdkafka, because %s", error)
            self._lookups = self._fallback
        try:
            with contextlib.closing(self._lookups):
                return self._find(partitions)
        except RequestError as error:
            return dict.fromkeys(partitions, error)

    def close(self) -> None:
        """Give up a lookup. Any thread may call this."""
        self._lookups.close()

    def _find(self, partitions: Mapping[PartitionId, Unstarted]) -> Starts:
        # The ids come first. If a topic is replaced after that, the offsets are not taken for the new one's.
        answers = self._lookups.topics({name for name, _ in partitions})
        starts: Starts = {}
        topics: dict[str, Topic] = {}
        for tp in partitions:
            if isinstance(topic := answers[tp[0]], RequestError):
                starts[tp] = topic
            elif tp[1] >= topic.partitions:
                starts[tp] = RequestError.of(ErrorCode.unknown_topic_or_partition)
            else:
                topics[tp[0]] = topic
        commits = self._lookups.commits(self._group, partitions.keys() - starts.keys())
        logs = {name: self._identify(name, topic, commits) for name, topic in topics.items()}
        found = {tp: self._choose(tp, commits[tp], logs[tp[0]], partitions[tp]) for tp in commits}

        starts |= found
        for end in EARLIEST, LATEST:
            wanted = [tp for tp, start in found.items() if start.offset == end]
            for tp, answer in self._lookups.offsets(wanted, end, self._read_committed).items():
                failed = isinstance(answer, RequestError)
                starts[tp] = answer if failed else found[tp]._replace(offset=answer.offset)
        return starts

    def _identify(self, name: str, topic: Topic, commits: Mapping[PartitionId, Committed]) -> LogIdentity:
        """The topic's id, and the fewest partitions that this member or the group's commits have seen it with."""
        initial = self._topics.note(name, topic.id, topic.partitions)
        known = [commit for tp, commit in commits.items() if tp[0] == name]
        if any(commit.offset < 0 for commit in known):
            tps = [(name, number) for number in range(topic.partitions)]
            known += self._lookups.commits(self._group, tps).values()
        for commit in known:
            if written := decode_with_log(commit.offset, commit.metadata)[1]:
                initial = min(initial, 0 if _differ(written, topic.id) else written.initial_partitions)
        return LogIdentity(topic.id, initial)

    def _choose(
        self, tp: PartitionId, commit: Committed, current: LogIdentity, partition: Unstarted
    ) -> Checkpoint:
        """The offset may be EARLIEST or LATEST."""
        if partition.resume:
            return partition.resume
        finished, written = decode_with_log(commit.offset, commit.metadata)
        if _differ(written, current.topic_id):
            log.warning("%s[%d] belongs to a new topic of the same name; reading it from its start", *tp)
            return Checkpoint(EARLIEST, [], log=current)
        if commit.offset >= 0:
            highest_epoch = written.leader_epoch if written else -1
            current = current._replace(leader_epoch=highest_epoch)
            return Checkpoint(commit.offset, finished, commit.leader_epoch, current)
        if partition.uncommitted is not None:
            return Checkpoint(partition.uncommitted, [], log=current)
        if tp[1] >= current.initial_partitions:  # All of its records came after the group began.
            return Checkpoint(EARLIEST, [], log=current)
        if self._reset is None:
            raise no_reset(tp, f"group {self._group} has no commit for it")
        return Checkpoint(self._reset, [], log=current)


def _differ(identity: LogIdentity | None, topic_id: UUID | None) -> bool:
    return bool(identity and identity.topic_id and topic_id and identity.topic_id != topic_id)
