"""Reads a group's commits. `Consumer.committed` cannot: it reads past the end of other clients' metadata."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.commits import committed_offsets
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.topics import PartitionId


class Committed(NamedTuple):
    offset: int = -1  # If there is no commit.
    metadata: str | None = None
    leader_epoch: int = -1


def read_commits(admin: Admin, group: str, tps: Collection[PartitionId]) -> dict[PartitionId, Committed]:
    """A commit for each of `tps`, or RequestError. It waits while an open transaction may change one."""
    if not tps:
        return {}
    wanted = defaultdict(list)
    for topic, partition in tps:
        wanted[topic].append(partition)
    topics = committed_offsets(admin, {group: wanted}, stable=True)[group]
    if isinstance(topics, RequestError):
        raise topics
    found = {}
    for topic, entries in topics.items():
        if isinstance(entries, RequestError):
            raise entries
        for entry in entries:
            epoch = getattr(entry, "committed_leader_epoch", -1)
            commit = Committed(max(-1, entry.committed_offset), entry.metadata, epoch)
            found[topic, entry.partition_index] = commit
    return {tp: found.get(tp, Committed()) for tp in tps}
