"""The groups' half of a sample: members, and the offset that each group has reached in each partition."""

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

_Place = tuple[str, str, int]  # Group, topic and partition.
Positions = dict[_Place, int]


class Groups:
    """Fills in `sample.groups`: `describe`, `read_commits` and, once the logs are read, `read_share_groups`."""

    def __init__(
        self,
        admin: Admin,
        sample: Sample,
        wanted: Mapping[str, Collection[str] | None],
        keep: Callable[[str], bool],
    ) -> None:
        self.unanswered: set[str] = set()  # Groups left out for a cause that may pass.
        self._admin = admin
        self._sample = sample
        self._wanted = wanted
        self._keep = cache(keep)
        self._earlier_lags: dict[_Place, int] = {}

    def describe(self, kinds: Mapping[str, str], empty: Collection[str]) -> None:
        groups = self._sample.groups
        for name in self._wanted.keys() & empty:
            groups[name] = GroupSample(members=[], state="empty", kind=kinds[name])
        for name, answer in describe_groups(self._admin, self._wanted.keys() - empty, kinds).items():
            if not isinstance(answer, RequestError):
                group = groups[name] = GroupSample({}, answer.members, answer.state, answer.kind)
                for member in answer.members or ():
                    group.commits |= {topic: {} for topic in member.assignment if self._wants(name, topic)}
                if answer.missing:
                    message = f"cannot read the members of {name}: {answer.missing}"
                    self._sample.problems.append(Problem(message, name, minor=True))
            elif answer.code is ErrorCode.unsupported_version:  # As on librdkafka's mock cluster.
                groups[name] = GroupSample()
            else:  # Without its kind, a share group would pass for a group with no commits.
                self._leave_out(name, answer)

    def read_commits(self) -> None:
        shared = self._share_groups()
        # First, since their answers wait for other brokers, and the commits must be fresh when the ends are read.
        for name, topic, commits, entries in self._topics(share_offsets(self._admin, shared)):
            for entry in entries:
                if entry.start_offset >= 0:
                    commits[entry.partition_index] = Commit(entry.start_offset)
                    self._earlier_lags[name, topic, entry.partition_index] = getattr(entry, "lag", -1)
        ordinary = {name: self._partitions(name) for name in self._sample.groups.keys() - shared}
        for _, _, commits, entries in self._topics(committed_offsets(self._admin, ordinary)):
            for entry in entries:
                if (offset := entry.committed_offset) >= 0:
                    beyond = (
                        sum(map(len, commit_metadata.decode(offset, entry.metadata))) if entry.metadata else 0
                    )
                    commits[entry.partition_index] = Commit(offset, beyond)

    def read_share_groups(self, last: Positions) -> Positions:
        """Put each share group at the log's end less its lag. Pass in what the last sample's call returned.

        The start offset that Kafka reports will not do: it stays one acknowledgement behind. Since the end
        moves between our requests, a lag from after it gives the least that the position can be, and one from
        before it the most. The last position is kept while it lies between, or it would seem to go back.
        """
        topics = self._sample.topics
        positions = {place: last[place] for place in self._earlier_lags.keys() & last}
        for name, topic, _, entries in self._topics(share_offsets(self._admin, self._share_groups())):
            logs = topics[topic].logs if topic in topics else {}
            for entry in entries:
                place, lag = (name, topic, entry.partition_index), getattr(entry, "lag", -1)
                if entry.start_offset >= 0 and lag >= 0 and (log := logs.get(entry.partition_index)):
                    least = min(max(entry.start_offset, log.end - lag), log.end)
                    most = log.end - max(0, self._earlier_lags.get(place, 0))
                    positions[place] = last[place] if least <= last.get(place, -1) <= most else least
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

    def _topics(
        self, answers: dict[str, Offsets | RequestError]
    ) -> Iterator[tuple[str, str, dict[int, Commit], tuple[Any, ...]]]:
        """Each group and wanted topic, with the commits to add to, and Kafka's entries."""
        while answers:
            name, answer = answers.popitem()  # Each is freed once read; together they are large.
            if isinstance(answer, RequestError):
                self._leave_out(name, answer)
                continue
            group = self._sample.groups[name]
            for topic, entries in answer.items():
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
