"""Reads and writes groups' committed offsets, and reads the start offsets of share groups."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Connection
from guardian.kafka.admin.coordinators import request_from_coordinators
from guardian.kafka.admin.errors import RequestError, error_in

_OFFSET_FETCH = Api("offset_fetch", 9, 2, 8)
_OFFSET_COMMIT = Api("offset_commit", 8, 6, 8)
_OFFSET_DELETE = Api("offset_delete", 47, 0, 0)
_SHARE_GROUP_OFFSETS = Api("describe_share_group_offsets", 90, 0, 1)

Partitions = Mapping[str, Collection[int]]  # By topic.
# By topic, Kafka's entry for each partition, or the error that one of them has.
Offsets = dict[str, tuple[Any, ...] | RequestError]


def committed_offsets(
    admin: Admin, groups: Mapping[str, Partitions | None], *, stable: bool = False
) -> dict[str, Offsets | RequestError]:
    """Each group's commits on the given partitions, or for None on all that we may describe.

    An entry has `partition_index`, `committed_offset` (negative for none) and `metadata`.
    With `stable`, it waits for commits that are part of an open transaction.
    """
    return request_from_coordinators(admin, groups, partial(_fetch, groups, stable))


def share_offsets(admin: Admin, groups: Iterable[str]) -> dict[str, Offsets | RequestError]:
    """An entry has `partition_index`, `start_offset` and, from Kafka 4.2, `lag`. Negative is unknown."""

    def send(connection: Connection, names: list[str]) -> dict[str, Offsets | RequestError]:
        request = {"groups": [{"group_id": name, "topics": None} for name in names]}
        response = connection.request(_SHARE_GROUP_OFFSETS, request)
        return {group.group_id: _offsets(group, "topic_name") for group in response.groups}

    return request_from_coordinators(admin, groups, send)


def commit_offsets(
    admin: Admin, group: str, topic: str, commits: Mapping[int, tuple[int, str | None, int]]
) -> RequestError | None:
    """Store each partition's offset, metadata and leader epoch exactly. Kafka refuses if the group has members."""
    partitions = [
        {
            "partition_index": number,
            "committed_offset": offset,
            "committed_metadata": metadata,
            "committed_leader_epoch": epoch,
        }
        for number, (offset, metadata, epoch) in commits.items()
    ]
    return _write(admin, _OFFSET_COMMIT, group, topic, partitions)


def delete_offsets(admin: Admin, group: str, topic: str, partitions: Iterable[int]) -> RequestError | None:
    return _write(admin, _OFFSET_DELETE, group, topic, [{"partition_index": number} for number in partitions])


def _write(
    admin: Admin, api: Api, group: str, topic: str, partitions: list[dict[str, Any]]
) -> RequestError | None:
    def send(connection: Connection, _: list[str]) -> dict[str, RequestError | None]:
        request = {"group_id": group, "member_id": "", "topics": [{"name": topic, "partitions": partitions}]}
        response = connection.request(api, request)
        entries = [response] if hasattr(response, "error_code") else []
        entries += [each for entry in response.topics for each in entry.partitions]
        return {group: next(filter(None, map(error_in, entries)), None)}

    return request_from_coordinators(admin, [group], send)[group]


def _fetch(
    wanted: Mapping[str, Partitions | None], stable: bool, connection: Connection, groups: list[str]
) -> dict[str, Offsets | RequestError]:
    def request(group: str) -> dict[str, Any]:
        if (partitions := wanted[group]) is None:
            return {"group_id": group, "topics": None}
        topics = [{"name": name, "partition_indexes": tuple(each)} for name, each in partitions.items()]
        return {"group_id": group, "topics": topics}

    options = {"require_stable": stable}
    if connection.version(_OFFSET_FETCH) < 8:  # Before Kafka 3.0, a request takes one group.
        return {
            group: _offsets(connection.request(_OFFSET_FETCH, request(group) | options)) for group in groups
        }
    response = connection.request(_OFFSET_FETCH, {"groups": list(map(request, groups))} | options)
    return {group.group_id: _offsets(group) for group in response.groups}


def _offsets(group: Any, name_field: str = "name") -> Offsets | RequestError:
    if group.error_code:
        return RequestError.of(group.error_code)
    offsets: Offsets = {}
    for topic in group.topics:
        codes = [entry.error_code for entry in topic.partitions if entry.error_code]
        # Return a retriable error for the whole group, so that the group is retried.
        for code in codes:
            if code.retriable and code is not ErrorCode.unknown_topic_or_partition:
                return RequestError.of(code)
        offsets[getattr(topic, name_field)] = RequestError.of(codes[0]) if codes else topic.partitions
    return offsets
