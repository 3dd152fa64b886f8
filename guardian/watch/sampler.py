"""Takes samples of a cluster. It only asks: it joins no group, commits nothing and creates nothing."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection
from guardian.watch.logs import Logs, metadata
from guardian.watch.refusals import code, reason
from guardian.watch.sample import Commit, GroupSample, Member, Problem, Sample
from guardian.wire import finished

_STATES = {"PREPARING_REBALANCING": "rebalancing", "COMPLETING_REBALANCING": "rebalancing", "UNKNOWN": None}
_TIME_PER_GROUP = 0.005

# If librdkafka 2.16 times out a request that waits for a group's coordinator, it aborts the process when that
# coordinator comes back. So these requests get its longest timeout. We give up on them ourselves, and then
# replace the client, which also ends its habit of never finding a killed coordinator again.
_NEVER = 3600


def watching(kafka: Settings) -> Settings:
    """The user's properties that apply to the watcher's clients. Others could make it commit or join."""
    return connection(kafka) | {
        name: value
        for name, value in kafka.items()
        if name in ("client.id", "debug") or name.startswith("socket.")
    }


class Sampler:
    """One thread's connection to the cluster. `timeout` bounds each of a sample's few rounds of requests."""

    def __init__(self, kafka: Settings, *, timeout: float = 5.0) -> None:
        self._settings = watching(kafka)
        self.admin = clients.admin(self._settings)  # It may be replaced at any sample.
        self.timeout = timeout
        self._abandoned = False

    def sample(
        self,
        groups: Mapping[str, Collection[str] | None],
        *,
        keep: Callable[[str], bool] = lambda topic: True,
        empty: Collection[str] = (),
        survey: bool = False,
    ) -> Sample:
        """Sample each group on its named topics or, for None, on every topic of its own that passes `keep`.

        Groups in `empty` are taken to have no members, which spares describing them.
        With `survey`, the topics that pass `keep` are sampled even if no group reads them.
        Raises GuardianError if the cluster does not answer at all.
        """
        try:
            return self._sample(groups, keep, empty, survey)
        finally:
            if self._abandoned:
                self.admin, self._abandoned = clients.admin(self._settings), False

    def _sample(
        self,
        groups: Mapping[str, Collection[str] | None],
        keep: Callable[[str], bool],
        empty: Collection[str],
        survey: bool,
    ) -> Sample:
        sample = Sample(0, 0)
        logs = Logs(self.admin, self.timeout, sample)
        logs.locate({topic for topics in groups.values() for topic in topics or ()})

        deadline = time.monotonic() + self.timeout + _TIME_PER_GROUP * len(groups)
        commits = {group: self._ask_commits(group, topics, sample) for group, topics in groups.items()}
        descriptions = {}
        if undescribed := [group for group in groups if group not in empty]:
            descriptions = self.admin.describe_consumer_groups(undescribed, request_timeout=_NEVER)
        for name in groups:
            answer = commits.pop(name)  # Each answer is freed once read; together they are large.
            try:
                entries = self._await(answer, deadline).topic_partitions if answer else None
                sample.groups[name] = _commits(name, entries or (), keep, sample.problems)
            except KafkaException as error:
                sample.problems.append(Problem(f"cannot read group {name}: {reason(error)}", group=name))
        sample.at, sample.wall = time.monotonic(), time.time()

        for name, answer in descriptions.items():
            try:
                description = self._await(answer, deadline)
            except KafkaException as error:
                if name in sample.groups:
                    _undescribed(name, sample.groups[name], error, sample.problems)
                continue
            if name in sample.groups:
                topics = groups[name]
                _describe(sample.groups[name], description, keep if topics is None else topics.__contains__)
        for name in sample.groups.keys() - descriptions.keys():
            sample.groups[name].members, sample.groups[name].state = [], "empty"
        if groups and not sample.groups:
            metadata(self.admin, self.timeout)  # Tells groups that are denied from a cluster that is down.
        if survey:
            logs.survey(keep)
        logs.locate({topic for group in sample.groups.values() for topic in group.commits})
        logs.read()
        return sample

    def close(self) -> None:
        """Drop the connections. The client has no other way to close than to be freed."""
        vars(self).pop("admin", None)

    def _await(self, answer: Future[Any], deadline: float) -> Any:
        try:
            return answer.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            self._abandoned = True
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None

    def _ask_commits(self, group: str, topics: Collection[str] | None, sample: Sample) -> Future[Any] | None:
        partitions = None
        if topics is not None:
            partitions = [
                TopicPartition(topic, partition)
                for topic in topics
                if topic in sample.topics
                for partition in range(sample.topics[topic].partitions)
            ]
            if not partitions:
                return None
        request = [ConsumerGroupTopicPartitions(group, partitions)]
        return self.admin.list_consumer_group_offsets(request, request_timeout=_NEVER)[group]


def _commits(
    name: str, entries: Iterable[TopicPartition], keep: Callable[[str], bool], problems: list[Problem]
) -> GroupSample:
    commits: defaultdict[str, dict[int, Commit]] = defaultdict(dict)
    refused = {}
    for entry in entries:
        offset = entry.offset
        if offset >= 0:
            metadata = entry.metadata
            beyond = sum(map(len, finished.decode(offset, metadata))) if metadata else 0
            commits[entry.topic][entry.partition] = Commit(offset, beyond)
        elif entry.error:
            refused[entry.topic] = entry.error
    for topic, error in refused.items():
        problems.append(
            Problem(f"cannot read the commits of {name} on {topic}: {reason(error)}", name, topic)
        )
    return GroupSample({topic: offsets for topic, offsets in commits.items() if keep(topic)})


def _undescribed(name: str, group: GroupSample, error: KafkaException, problems: list[Problem]) -> None:
    if code(error) == KafkaError.GROUP_ID_NOT_FOUND:
        group.state = "dead"
    elif code(error) != KafkaError._UNSUPPORTED_FEATURE:
        problems.append(Problem(f"cannot read the members of {name}: {reason(error)}", name, minor=True))


def _describe(group: GroupSample, description: Any, keep: Callable[[str], bool]) -> None:
    """Fill in the state and members, and give `commits` an entry for each assigned topic."""
    group.state = _STATES.get(description.state.name, description.state.name.lower())
    if group.state == "dead":
        return
    group.kind = description.type.name.lower()
    group.members = []
    for member in description.members:
        assignment: defaultdict[str, list[int]] = defaultdict(list)
        for entry in member.assignment.topic_partitions:
            assignment[entry.topic].append(entry.partition)
        for topic in filter(keep, assignment):
            group.commits.setdefault(topic, {})
        group.members.append(Member(member.member_id, member.client_id, member.host, dict(assignment)))
