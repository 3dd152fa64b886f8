"""Reads topics' offsets, settings and sizes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection
from guardian.kafka.admin.errors import RequestError

Partition = tuple[str, int]

EARLIEST, LATEST = -2, -1

_LIST_OFFSETS = Api("list_offsets", 2, 2, 5)
_DESCRIBE_CONFIGS = Api("describe_configs", 32, 1, 3)
_DESCRIBE_LOG_DIRS = Api("describe_log_dirs", 35, 1, 1)
_PARTITIONS_PER_REQUEST = 5000
_TOPIC = 2  # The resource type.


class Leaders:
    """Asks partitions' leaders, and follows a leader that moves. `ids` has the brokers to try first."""

    def __init__(self, admin: Admin, ids: dict[Partition, int]) -> None:
        self._admin = admin
        self._ids = ids

    def offsets(
        self, partitions: Iterable[Partition], timestamp: int, *, read_committed: bool = False
    ) -> dict[Partition, Any]:
        """A RequestError, or Kafka's entry with the `offset` and `timestamp` of the first record since then."""

        def ask(connection: Connection, keys: list[Partition]) -> dict[Partition, Any]:
            topics = [
                {
                    "name": name,
                    "partitions": [{"partition_index": n, "timestamp": timestamp} for n in numbers],
                }
                for name, numbers in _by_topic(keys).items()
            ]
            request = {"replica_id": -1, "isolation_level": int(read_committed), "topics": topics}
            return {
                (topic.name, each.partition_index): RequestError.of(each.error_code)
                if each.error_code
                else each
                for topic in connection.ask(_LIST_OFFSETS, request).topics
                for each in topic.partitions
            }

        return self._admin.ask_each(partitions, self._locate, ask, _PARTITIONS_PER_REQUEST)

    def sizes(self, partitions: Iterable[Partition]) -> dict[Partition, int | RequestError]:
        """Bytes on the leader's disk. Without Describe on the cluster, brokers leave every partition out."""

        def ask(connection: Connection, keys: list[Partition]) -> dict[Partition, int]:
            topics = [{"topic": name, "partitions": tuple(each)} for name, each in _by_topic(keys).items()]
            return {
                (topic.name, each.partition_index): each.partition_size
                for folder in connection.ask(_DESCRIBE_LOG_DIRS, {"topics": topics}).results
                for topic in folder.topics
                for each in topic.partitions
                if not each.is_future_key
            }

        return self._admin.ask_each(partitions, self._locate, ask, _PARTITIONS_PER_REQUEST)

    def _locate(self, partitions: list[Partition], again: bool) -> dict[Partition, Address | RequestError]:
        errors = {}
        for topic in self._admin.metadata(_by_topic(partitions)).topics if again else ():
            self._ids |= {(topic.name, each.partition_index): each.leader_id for each in topic.partitions}
            if topic.error_code:
                errors[topic.name] = RequestError.of(topic.error_code)
        brokers, leaderless = self._admin.brokers, RequestError.of(ErrorCode.leader_not_available)
        return {key: errors.get(key[0]) or brokers.get(self._ids[key], leaderless) for key in partitions}


def topic_configs(
    admin: Admin, topics: Collection[str], names: Collection[str]
) -> dict[str, dict[str, str | None] | RequestError]:
    """The named settings of each topic. Raises RequestError if no broker can tell."""
    resources = [
        {"resource_type": _TOPIC, "resource_name": topic, "configuration_keys": tuple(names)}
        for topic in topics
    ]
    answer = admin.ask_any(lambda connection: connection.ask(_DESCRIBE_CONFIGS, {"resources": resources}))
    return {
        result.resource_name: RequestError.of(result.error_code)
        if result.error_code
        else {entry.name: entry.value for entry in result.configs}
        for result in answer.results
    }


def _by_topic(partitions: Iterable[Partition]) -> dict[str, list[int]]:
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    for topic, number in partitions:
        numbers[topic].append(number)
    return numbers
