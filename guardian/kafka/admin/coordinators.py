"""Sends requests about groups to each group's coordinator."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection
from guardian.kafka.admin.errors import CodecError, RequestError

T = TypeVar("T")

_FIND_COORDINATOR = Api("find_coordinator", 10, 0, 4)
_GROUPS_PER_REQUEST = 100
_MOST_LOOKUPS_PER_REQUEST = 1000


def ask_coordinators(
    admin: Admin,
    groups: Iterable[str],
    job: Callable[[Connection, list[str]], Mapping[str, T | RequestError]],
) -> dict[str, T | RequestError]:
    """Run `job` on batches of groups that share a coordinator. Raises RequestError if Kafka does not answer."""
    return admin.ask_each(groups, partial(_locate, admin), job, _GROUPS_PER_REQUEST)


def _locate(admin: Admin, groups: list[str], again: bool) -> dict[str, Address | RequestError]:
    known = admin.coordinators
    places: dict[str, Address | RequestError] = {} if again else {g: known[g] for g in groups if g in known}
    unknown = [group for group in groups if group not in places]
    while unknown:
        found = admin.ask_any(partial(_find, unknown[:_MOST_LOOKUPS_PER_REQUEST]))
        for group, place in found.items():
            if isinstance(place, RequestError):
                known.pop(group, None)
            else:
                known[group] = place
        places |= found
        del unknown[: len(found)]
    return places


def _find(groups: list[str], connection: Connection) -> dict[str, Address | RequestError]:
    """The coordinators of the first groups: of one alone before Kafka 3.0, or if a name cannot be sent."""
    if connection.version(_FIND_COORDINATOR) < 4:
        groups = groups[:1]
    try:
        answer = connection.ask(_FIND_COORDINATOR, {"key": groups[0], "coordinator_keys": tuple(groups)})
    except CodecError as error:
        return _find(groups[: len(groups) // 2], connection) if len(groups) > 1 else {groups[0]: error}
    found = {each.key: each for each in answer.coordinators} if hasattr(answer, "coordinators") else {}
    return {group: _place(found.get(group, answer)) for group in groups}


def _place(entry: Any) -> Address | RequestError:
    return RequestError.of(entry.error_code) if entry.error_code else (entry.host, entry.port)
