"""Sends requests about groups to each group's coordinator."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection
from guardian.kafka.admin.errors import CodecError, RequestError, error_in

T = TypeVar("T")

_FIND_COORDINATOR = Api("find_coordinator", 10, 0, 4)
_GROUPS_PER_REQUEST = 100
_LOOKUPS_PER_REQUEST = 1000


def request_from_coordinators(
    admin: Admin,
    groups: Iterable[str],
    job: Callable[[Connection, list[str]], Mapping[str, T | RequestError]],
) -> dict[str, T | RequestError]:
    """Run `job` on batches of groups that share a coordinator. Raises RequestError if Kafka does not answer."""
    return admin.request_in_batches(groups, partial(_locate, admin), job, _GROUPS_PER_REQUEST)


def _locate(admin: Admin, groups: list[str], is_retry: bool) -> dict[str, Address | RequestError]:
    cached = admin.coordinators
    known = () if is_retry else cached.keys() & groups
    locations: dict[str, Address | RequestError] = {group: cached[group] for group in known}
    unknown = [group for group in groups if group not in locations]
    while unknown:
        found = admin.request_any_broker(partial(_find, unknown[:_LOOKUPS_PER_REQUEST]))
        for group, location in found.items():
            if isinstance(location, RequestError):
                cached.pop(group, None)
            else:
                cached[group] = location
        locations |= found
        del unknown[: len(found)]
    return locations


def _find(groups: list[str], connection: Connection) -> dict[str, Address | RequestError]:
    """The coordinators of a prefix of `groups`. The caller asks again for the rest.

    Before Kafka 3.0, a request takes one group. The prefix is also halved until every name in it can be encoded.
    """
    if connection.version(_FIND_COORDINATOR) < 4:
        groups = groups[:1]
    request = {"key": groups[0], "coordinator_keys": tuple(groups)}
    try:
        response = connection.request(_FIND_COORDINATOR, request)
    except CodecError as error:
        return _find(groups[: len(groups) // 2], connection) if len(groups) > 1 else {groups[0]: error}
    found = {each.key: each for each in response.coordinators} if hasattr(response, "coordinators") else {}
    entries = {group: found.get(group, response) for group in groups}
    return {group: error_in(entry) or (entry.host, entry.port) for group, entry in entries.items()}
