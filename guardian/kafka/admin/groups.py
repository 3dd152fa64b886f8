"""Lists and deletes groups of every kind."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection
from guardian.kafka.admin.coordinators import request_from_coordinators
from guardian.kafka.admin.errors import RequestError, error_in

_LIST_GROUPS = Api("list_groups", 16, 0, 5)
_DELETE_GROUPS = Api("delete_groups", 42, 0, 1)


class ListedGroup(NamedTuple):
    kind: str  # classic, consumer, streams or share; or a non-consumer protocol type, such as connect.
    empty: bool  # False if that is not certain.


class Listing(NamedTuple):
    groups: dict[str, ListedGroup]
    errors: list[RequestError]  # One for each broker that did not list its groups.


def list_groups(admin: Admin) -> Listing:
    """A group may be missing while its coordinator moves. Raises RequestError if no broker lists any."""

    def locate(brokers: list[int], is_retry: bool) -> dict[int, Address | RequestError]:
        return {broker: addresses[broker] for broker in brokers}

    def send(connection: Connection, brokers: list[int]) -> dict[int, Any]:
        response = connection.request(_LIST_GROUPS, {})
        return {brokers[0]: error_in(response) or response.groups}

    admin.metadata([])
    addresses = admin.brokers
    listing, coordinators = Listing({}, []), {}
    for broker, entries in admin.request_in_batches(addresses, locate, send, 1).items():
        if isinstance(entries, RequestError):
            listing.errors.append(entries)
            continue
        for entry in entries:
            # A group is listed twice while it moves between brokers, and then either state may be old.
            empty = getattr(entry, "group_state", "") == "Empty" and entry.group_id not in listing.groups
            listing.groups[entry.group_id] = ListedGroup(_kind(entry), empty)
            coordinators[entry.group_id] = addresses[broker]
    if len(listing.errors) == len(addresses):
        cause = listing.errors[0]
        raise RequestError(f"cannot list the groups: {cause}", cause.code, retriable=cause.retriable)
    admin.coordinators = coordinators
    return listing


def delete_groups(admin: Admin, groups: Iterable[str]) -> dict[str, RequestError | None]:
    def send(connection: Connection, names: list[str]) -> dict[str, RequestError | None]:
        results = connection.request(_DELETE_GROUPS, {"groups_names": tuple(names)}).results
        return {each.group_id: error_in(each) for each in results}

    return request_from_coordinators(admin, groups, send)


def classic_kind(protocol_type: str) -> str:
    """A group that only stores offsets has no protocol type."""
    return "classic" if protocol_type in ("consumer", "") else protocol_type


def _kind(entry: Any) -> str:
    kind: str = getattr(entry, "group_type", "").lower()
    return classic_kind(entry.protocol_type) if kind in ("classic", "") else kind
