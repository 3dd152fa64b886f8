"""Reads a group's commits. `Consumer.committed` cannot: it reads past the end of other clients' metadata."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from guardian.consume.processing.scheduler import PartitionId
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.commits import committed_offsets
from guardian.kafka.admin.errors import RequestError


class Commit(NamedTuple):
    offset: int = -1  # if there is none
    metadata: str | None = None


def read_commits(admin: Admin, group: str, places: Collection[PartitionId]) -> dict[PartitionId, Commit]:
    """A commit for each of `places`, or RequestError. It waits for one that an open transaction may change."""
    if not places:
        return {}
    wanted = defaultdict(list)
    for topic, partition in places:
        wanted[topic].append(partition)
    topics = committed_offsets(admin, {group: wanted}, stable=True)[group]
    if isinstance(topics, RequestError):
        raise topics
    found = {}
    for topic, entries in topics.items():
        if isinstance(entries, RequestError):
            raise entries
        for entry in entries:
            found[topic, entry.partition_index] = Commit(max(-1, entry.committed_offset), entry.metadata)
    return {place: found.get(place, Commit()) for place in places}
