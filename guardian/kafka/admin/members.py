"""Describes groups of every kind: their state, their members, and what each is assigned."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Connection
from guardian.kafka.admin.coordinators import request_from_coordinators
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.groups import classic_kind

# Each kind has a request of its own, which does not find the groups of the other kinds.
_DESCRIBE = {
    "classic": Api("describe_groups", 15, 0, 4),
    "consumer": Api("consumer_group_describe", 69, 0, 0),
    "streams": Api("streams_group_describe", 89, 0, 0),
    "share": Api("share_group_describe", 77, 1, 1),
}
_WRONG_KIND = (ErrorCode.group_id_not_found, ErrorCode.unsupported_version)
_REBALANCING = ("preparingrebalance", "completingrebalance", "assigning", "reconciling", "notready")
_OPERATIONS_OMITTED = -(2**31)


@dataclass(frozen=True, slots=True)
class Member:
    id: str
    client: str
    host: str
    assignment: dict[str, list[int]]  # In a share group, several members may have one partition.


@dataclass(frozen=True, slots=True)
class Description:
    kind: str | None  # As in `ListedGroup`. None for a group that Kafka does not know.
    state: str | None  # stable, rebalancing, empty, or dead for a group that Kafka does not know.
    members: list[Member] | None
    missing: str | None = None  # Why the members, or some of their assignments, could not be read.
    operations: int | None = None  # With `rights`: a bit for each ACL operation that we are allowed.


def describe_groups(
    admin: Admin, groups: Iterable[str], kinds: Mapping[str, str] | None = None, *, rights: bool = False
) -> dict[str, Description | RequestError]:
    """`kinds` says which request to try first for a group. It may be wrong or incomplete."""
    return request_from_coordinators(admin, groups, partial(_describe, kinds or {}, rights))


def _describe(
    kinds: Mapping[str, str], rights: bool, connection: Connection, groups: list[str]
) -> dict[str, Description | RequestError]:
    results: dict[str, Description | RequestError] = {}
    remaining = set(groups)
    likely = [(kind, {group for group in groups if kinds.get(group) == kind}) for kind in _DESCRIBE]
    for kind, candidates in likely + [(kind, set(groups) - tried) for kind, tried in likely]:
        if not (names := tuple(candidates & remaining)):
            continue
        request = {"groups": names, "group_ids": names, "include_authorized_operations": rights}
        try:
            entries = connection.request(_DESCRIBE[kind], request).groups
        except RequestError as error:
            if error.code not in _WRONG_KIND:
                raise
            results = dict.fromkeys(names, error) | results
            continue
        for entry in entries:
            if entry.error_code not in _WRONG_KIND:
                result = results[entry.group_id] = _description(kind, entry)
                if isinstance(result, RequestError) or result.state != "dead":
                    remaining.discard(entry.group_id)
    return results


def _description(kind: str, entry: Any) -> Description | RequestError:
    if entry.error_code is ErrorCode.topic_authorization_failed:
        return Description(kind, None, None, "denied; it needs Describe on every topic that they read")
    if entry.error_code:
        return RequestError.of(entry.error_code)
    state = "rebalancing" if entry.group_state.lower() in _REBALANCING else entry.group_state.lower()
    operations = getattr(entry, "authorized_operations", _OPERATIONS_OMITTED)
    if operations == _OPERATIONS_OMITTED:
        operations = None
    if state == "dead":
        return Description(None, state, None, operations=operations)
    if kind == "classic":
        kind = classic_kind(entry.protocol_type)
    members, missing = [], None
    for member in entry.members:
        try:
            assignment = _assignment(kind, entry, member)
        except (struct.error, UnicodeError):
            assignment, missing = {}, "an assignment is not in the format of Kafka's consumers"
        members.append(Member(member.member_id, member.client_id, member.client_host, assignment))
    return Description(kind, state, members, missing, operations)


def _assignment(kind: str, group: Any, member: Any) -> dict[str, list[int]]:
    if hasattr(member, "member_assignment"):
        return _classic_assignment(member.member_assignment) if kind == "classic" else {}
    if kind != "streams":
        return {each.topic_name: sorted(each.partitions) for each in member.assignment.topic_partitions}
    # A Streams task reads one partition of each source topic of its subtopology.
    sources = {
        part.subtopology_id: [*part.source_topics, *(topic.name for topic in part.repartition_source_topics)]
        for part in (group.topology and group.topology.subtopologies) or ()
    }
    assignment: defaultdict[str, list[int]] = defaultdict(list)
    for tasks in member.assignment.active_tasks:
        for topic in sources.get(tasks.subtopology_id, ()):
            assignment[topic] += sorted(tasks.partitions)
    return dict(assignment)


def _classic_assignment(data: bytes) -> dict[str, list[int]]:
    """Brokers pass these bytes on unchecked from the group's leader, so no count in them is trusted."""
    assignment = {}
    (topics,), position = struct.unpack_from(">2xI", data) if data else (0,), 6
    for _ in range(topics):
        (length,) = struct.unpack_from(">H", data, position)
        name, count = struct.unpack_from(f">{length}sI", data, position + 2)
        assignment[name.decode()] = list(struct.unpack_from(f">{count}i", data, position + 6 + length))
        position += 6 + length + 4 * count
    return assignment
