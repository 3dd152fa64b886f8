"""Samples groups: their members, and the offset that each group has reached in each partition."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import Any

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.commits import Offsets, Partitions, committed_offsets, share_offsets
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.members import describe_groups
from guardian.watch.sample import Commit, GroupSample, Problem, Sample
from guardian.wire import commit_metadata

_GroupPartition = tuple[str, str, int]  # Group, topic and partition.
SharePositions = dict[_GroupPartition, int]
Wanted = Mapping[str, Collection[str] | None]  # Each group's topics, or None for all that pass `keep`.


class GroupSampler:
    """Fills in `sample.groups`: `describe`, `read_commits` and, once the log ends are read, `read_share_groups`."""

    def __init__(self, admin: Admin, sample: Sample, wanted: Wanted, keep: Callable[[str], bool]) -> None:
        self.unanswered: set[str] = set()  # Groups left out because of a retriable error.
        self._admin = admin
        self._sample = sample
        self._wanted = wanted
        self._keep = cache(keep)
        # Of share groups, from before the log ends were read.
        self._earlier_lags: dict[_GroupPartition, int] = {}

    def describe(self, kinds: Mapping[str, str], empty: Collection[str]) -> None:
        groups = self._sample.groups
        for name in self._wanted.keys() & empty:
            groups[name] = GroupSample(members=[], state="empty", kind=kinds[name])
        for name, response in describe_groups(self._admin, self._wanted.keys() - empty, kinds).items():
            if not isinstance(response, RequestError):
                group = groups[name] = GroupSample({}, response.members, response.state, response.kind)
                for member in response.members or ():
                    group.commits |= {topic: {} for topic in member.assignment if self._wants(name, topic)}
                if response.missing:
                    message = f"cannot read the members of {name}: {response.missing}"
                    self._sample.problems.append(Problem(message, name, minor=True))
            elif response.code is ErrorCode.unsupported_version:  # As on librdkafka's mock cluster.
                groups[name] = GroupSample()
            else:  # Without its kind, a share group would look like a group with no commits.
                self._leave_out(name, response)

    def read_commits(self) -> None:
        share_groups = self._share_groups()
        # Share groups first: their responses wait for other brokers, and the other groups' commits must be
        # fresh when the log ends are read.
        for name, topic, commits, entries in self._topic_entries(share_offsets(self._admin, share_groups)):
            for entry in entries:
                if entry.start_offset >= 0:
                    commits[entry.partition_index] = Commit(entry.start_offset)
                    self._earlier_lags[name, topic, entry.partition_index] = getattr(entry, "lag", -1)
        ordinary = {name: self._partitions(name) for name in self._sample.groups.keys() - share_groups}
        for _, _, commits, entries in self._topic_entries(committed_offsets(self._admin, ordinary)):
            for entry in entries:
                if (offset := entry.committed_offset) >= 0:
                    finished = commit_metadata.decode(offset, entry.metadata) if entry.metadata else ()
                    commits[entry.partition_index] = Commit(offset, sum(map(len, finished)))

    def read_share_groups(self, last: SharePositions) -> SharePositions:
        """Put each share group at the log's end less its lag. Pass in what the last sample's call returned.

        The start offset that Kafka reports is no use: it stays one acknowledgement behind. The log end moves
        between our requests, so a lag read after it gives a lower bound on the position, and one read before it
        an upper bound. The last position is kept while it is within the bounds, or it would seem to go back.
        """
        topics = self._sample.topics
        positions = {key: last[key] for key in self._earlier_lags.keys() & last}
        for name, topic, _, entries in self._topic_entries(share_offsets(self._admin, self._share_groups())):
            logs = topics[topic].logs if topic in topics else {}
            for entry in entries:
                key, lag = (name, topic, entry.partition_index), getattr(entry, "lag", -1)
                if entry.start_offset >= 0 and lag >= 0 and (log := logs.get(entry.partition_index)):
                    lower = min(max(entry.start_offset, log.end - lag), log.end)
                    upper = log.end - max(0, self._earlier_lags.get(key, 0))
                    positions[key] = last[key] if lower <= last.get(key, -1) <= upper else lower
        for (name, topic, number), position in positions.items():
            if group := self._sample.groups.get(name):
                group.commits.setdefault(topic, {})[number] = Commit(position)
        return positions

    def _share_groups(self) -> list[str]:
        return [name for name, group in self._sample.groups.items() if group.kind == "share"]

    def _wants(self, group: str, topic: str) -> bool:
        named = self._wanted[group]
        return self._keep(topic) if named is None else topic in named

    def _partitions(self, group: str) -> Partitions | None:
        named, topics = self._wanted[group], self._sample.topics
        return None if named is None else {t: range(topics[t].partitions) for t in named if t in topics}

    def _topic_entries(
        self, responses: dict[str, Offsets | RequestError]
    ) -> Iterator[tuple[str, str, dict[int, Commit], tuple[Any, ...]]]:
        """Yield each group and wanted topic, the commits for the caller to add to, and Kafka's entries."""
        while responses:
            name, response = responses.popitem()  # Each is freed once read; together they are large.
            if isinstance(response, RequestError):
                self._leave_out(name, response)
                continue
            group = self._sample.groups[name]
            for topic, entries in response.items():
                if not self._wants(name, topic):
                    continue
                if isinstance(entries, RequestError):
                    message = f"cannot read the commits of {name} on {topic}: {entries}"
                    self._sample.problems.append(Problem(message, name, topic))
                    continue
                commits = group.commits.get(topic, {})
                yield name, topic, commits, entries
                if commits:
                    group.commits[topic] = commits

    def _leave_out(self, name: str, error: RequestError) -> None:
        self._sample.groups.pop(name, None)
        if error.retriable:
            self.unanswered.add(name)
        self._sample.problems.append(Problem(f"cannot read group {name}: {error}", group=name))
