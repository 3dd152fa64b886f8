"""Reads topics' offsets, settings and sizes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection
from guardian.kafka.admin.errors import RequestError, error_in
from guardian.kafka.topics import PartitionId

EARLIEST, LATEST = -2, -1

_LIST_OFFSETS = Api("list_offsets", 2, 2, 5)
_DESCRIBE_CONFIGS = Api("describe_configs", 32, 1, 3)
_DESCRIBE_LOG_DIRS = Api("describe_log_dirs", 35, 1, 1)
_PARTITIONS_PER_REQUEST = 5000
_TOPIC_RESOURCE = 2


class Leaders:
    """Sends requests to partitions' leaders, and retries if one moves. `ids` has each last known leader's id."""

    def __init__(self, admin: Admin, ids: dict[PartitionId, int]) -> None:
        self._admin = admin
        self._leader_ids = ids

    def offsets(
        self, partitions: Iterable[PartitionId], timestamp: int, *, read_committed: bool = False
    ) -> dict[PartitionId, Any]:
        """For each, a RequestError or the `offset` and `timestamp` of the first record at or after `timestamp`."""

        def send(connection: Connection, batch: list[PartitionId]) -> dict[PartitionId, Any]:
            topics = [
                {"name": name, "partitions": [{"partition_index": n, "timestamp": timestamp} for n in each]}
                for name, each in _by_topic(batch).items()
            ]
            request = {"replica_id": -1, "isolation_level": int(read_committed), "topics": topics}
            return {
                (topic.name, each.partition_index): error_in(each) or each
                for topic in connection.request(_LIST_OFFSETS, request).topics
                for each in topic.partitions
            }

        return self._admin.request_in_batches(partitions, self._locate, send, _PARTITIONS_PER_REQUEST)

    def sizes(self, partitions: Iterable[PartitionId]) -> dict[PartitionId, int | RequestError]:
        """Bytes on the leader's disk. Without Describe on the cluster, brokers leave every partition out."""

        def send(connection: Connection, batch: list[PartitionId]) -> dict[PartitionId, int]:
            topics = [{"topic": name, "partitions": tuple(each)} for name, each in _by_topic(batch).items()]
            return {
                (topic.name, each.partition_index): each.partition_size
                for log_dir in connection.request(_DESCRIBE_LOG_DIRS, {"topics": topics}).results
                for topic in log_dir.topics
                for each in topic.partitions
                if not each.is_future_key
            }

        return self._admin.request_in_batches(partitions, self._locate, send, _PARTITIONS_PER_REQUEST)

    def _locate(
        self, partitions: list[PartitionId], is_retry: bool
    ) -> dict[PartitionId, Address | RequestError]:
        errors = {}
        for topic in self._admin.metadata(_by_topic(partitions)).topics if is_retry else ():
            self._leader_ids |= {
                (topic.name, each.partition_index): each.leader_id for each in topic.partitions
            }
            if topic.error_code:
                errors[topic.name] = RequestError.of(topic.error_code)
        brokers, leaderless = self._admin.brokers, RequestError.of(ErrorCode.leader_not_available)
        return {tp: errors.get(tp[0]) or brokers.get(self._leader_ids[tp], leaderless) for tp in partitions}


def topic_configs(
    admin: Admin, topics: Collection[str], names: Collection[str]
) -> dict[str, dict[str, str | None] | RequestError]:
    """The named settings of each topic. Raises RequestError if no broker responds."""
    resources = [
        {"resource_type": _TOPIC_RESOURCE, "resource_name": topic, "configuration_keys": tuple(names)}
        for topic in topics
    ]
    response = admin.request_any_broker(
        lambda connection: connection.request(_DESCRIBE_CONFIGS, {"resources": resources})
    )
    return {
        result.resource_name: error_in(result) or {entry.name: entry.value for entry in result.configs}
        for result in response.results
    }


def _by_topic(partitions: Iterable[PartitionId]) -> dict[str, list[int]]:
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    for topic, number in partitions:
        numbers[topic].append(number)
    return numbers
