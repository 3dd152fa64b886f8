"""What a partition's start depends on, asked through either of two clients. Every call blocks.

Guardian's own is preferred, since librdkafka can crash on the metadata of other clients' commits.
"""

from collections.abc import Collection
from concurrent.futures import Future
from typing import Any, NamedTuple
from uuid import UUID

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from kio.schema.errors import ErrorCode

from guardian.consume.group.committed import Committed, read_commits
from guardian.consume.group.topics import id_of
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError, error_in
from guardian.kafka.admin.topics import EARLIEST, Leaders
from guardian.kafka.settings import Settings
from guardian.kafka.topics import PartitionId

_TIMEOUT = 5.0


class Topic(NamedTuple):
    id: UUID | None
    partitions: int


class OwnLookups:
    def __init__(self, settings: Settings) -> None:
        """Raises ConfigError if the settings have a property that only librdkafka supports."""
        self._admin = Admin(settings, _TIMEOUT)
        self._admin.retry_until = 0  # A partition without a leader must not delay the others.
        self._leaders: dict[PartitionId, int] = {}

    def topics(self, names: Collection[str]) -> dict[str, Topic | RequestError]:
        topics = self._admin.metadata(names).topics
        self._leaders = {(t.name, p.partition_index): p.leader_id for t in topics for p in t.partitions}
        return {t.name: error_in(t) or Topic(getattr(t, "topic_id", None), len(t.partitions)) for t in topics}

    def commits(self, group: str, tps: Collection[PartitionId]) -> dict[PartitionId, Committed]:
        return read_commits(self._admin, group, tps)

    def offsets(self, tps: Collection[PartitionId], end: int, read_committed: bool) -> dict[PartitionId, Any]:
        """For each, a RequestError or an answer with an `offset`."""
        return Leaders(self._admin, self._leaders).offsets(tps, end, read_committed=read_committed)

    def close(self) -> None:
        self._admin.close()


class LibrdkafkaLookups:
    def __init__(self, admin: AdminClient) -> None:
        self._admin = admin

    def topics(self, names: Collection[str]) -> dict[str, Topic | RequestError]:
        answers = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=_TIMEOUT)
        return {
            name: t if isinstance(t := _result(answer), RequestError) else Topic(id_of(t), len(t.partitions))
            for name, answer in answers.items()
        }

    def commits(self, group: str, tps: Collection[PartitionId]) -> dict[PartitionId, Committed]:
        if not tps:
            return {}
        asked = [ConsumerGroupTopicPartitions(group, [TopicPartition(*tp) for tp in tps])]
        answers = self._admin.list_consumer_group_offsets(
            asked, require_stable=True, request_timeout=_TIMEOUT
        )
        if isinstance(answer := _result(answers[group]), RequestError):
            raise answer
        found = {}
        for each in answer.topic_partitions:
            if each.error:
                raise _request_error(each.error)
            epoch = -1 if each.leader_epoch is None else each.leader_epoch
            found[each.topic, each.partition] = Committed(max(-1, each.offset), each.metadata, epoch)
        return found

    def offsets(self, tps: Collection[PartitionId], end: int, read_committed: bool) -> dict[PartitionId, Any]:
        if not tps:
            return {}
        spec = OffsetSpec.earliest() if end == EARLIEST else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        level = IsolationLevel.READ_COMMITTED if read_committed else IsolationLevel.READ_UNCOMMITTED
        asked = {TopicPartition(*tp): spec for tp in tps}
        answers = self._admin.list_offsets(asked, isolation_level=level, request_timeout=_TIMEOUT)
        return {(tp.topic, tp.partition): _result(answer) for tp, answer in answers.items()}

    def close(self) -> None:
        """The client is shared, and stays open."""


Lookups = OwnLookups | LibrdkafkaLookups


def _result(answer: Future[Any]) -> Any:
    try:
        return answer.result()
    except KafkaException as failure:
        return _request_error(failure.args[0])


def _request_error(error: Any) -> RequestError:
    code = next((code for code in ErrorCode if code == error.code()), ErrorCode.unknown_server_error)
    return RequestError(error.str(), code)
