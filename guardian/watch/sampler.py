"""Takes samples of a cluster. It only asks: it joins no group, commits nothing and creates nothing."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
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


class Sampler:
    """One thread's connection to the cluster. `timeout` bounds each of a sample's few rounds of requests."""

    def __init__(self, kafka: Settings, *, timeout: float = 5.0) -> None:
        self.admin = clients.admin(connection(kafka))
        self.timeout = timeout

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
        sample = Sample(0, 0)
        logs = Logs(self.admin, self.timeout, sample)
        logs.locate({topic for topics in groups.values() for topic in topics or ()})

        commits = {group: self._ask_commits(group, topics, sample) for group, topics in groups.items()}
        undescribed = [group for group in groups if group not in empty]
        descriptions = (
            self.admin.describe_consumer_groups(undescribed, request_timeout=self.timeout)
            if undescribed
            else {}
        )
        while commits:
            name, answer = commits.popitem()  # Each answer is freed once read; together they are large.
            try:
                sample.groups[name] = _commits(name, answer, keep, sample.problems)
            except KafkaException as error:
                sample.problems.append(Problem(f"cannot read group {name}: {reason(error)}", group=name))
        sample.at, sample.wall = time.monotonic(), time.time()

        for name, group in sample.groups.items():
            if name in descriptions:
                topics = groups[name]
                wanted = keep if topics is None else topics.__contains__
                _describe(name, group, descriptions[name], wanted, sample.problems)
            else:
                group.members, group.state = [], "empty"
        if survey:
            logs.survey(keep)
        logs.locate({topic for group in sample.groups.values() for topic in group.commits})
        if groups and not sample.groups and sample.brokers is None:
            metadata(self.admin, self.timeout)  # Tells groups that are denied from a cluster that is down.
        logs.read()
        return sample

    def close(self) -> None:
        """Drop the connections. The client has no other way to close than to be freed."""
        vars(self).pop("admin", None)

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
        return self.admin.list_consumer_group_offsets(request, request_timeout=self.timeout)[group]


def _commits(
    name: str, answer: Future[Any] | None, keep: Callable[[str], bool], problems: list[Problem]
) -> GroupSample:
    commits: defaultdict[str, dict[int, Commit]] = defaultdict(dict)
    refused = {}
    for entry in answer.result().topic_partitions or () if answer else ():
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


def _describe(
    name: str, group: GroupSample, answer: Future[Any], keep: Callable[[str], bool], problems: list[Problem]
) -> None:
    """Fill in the state and members, and give `commits` an entry for each assigned topic."""
    try:
        description = answer.result()
    except KafkaException as error:
        if code(error) == KafkaError.GROUP_ID_NOT_FOUND:
            group.state = "dead"
        elif code(error) != KafkaError._UNSUPPORTED_FEATURE:
            problems.append(Problem(f"cannot read the members of {name}: {reason(error)}", name, minor=True))
        return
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
