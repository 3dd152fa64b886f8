"""The topics' half of a sample: partitions, ids, and the offsets at which each log starts and ends."""

from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import IsolationLevel, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ClusterMetadata, OffsetSpec  # type: ignore[attr-defined]

from guardian.errors import GuardianError
from guardian.watch.refusals import reason
from guardian.watch.sample import Log, Problem, Replicas, Sample, TopicSample

FEW_TOPICS = 8  # Up to this many are looked up one by one, which spares listing a large cluster.
_ID_WAIT = 1.0
_Answers = dict[tuple[str, int], Future[Any]]


def metadata(admin: AdminClient, timeout: float, topic: str | None = None) -> ClusterMetadata:
    try:
        return admin.list_topics(topic, timeout=timeout)
    except KafkaException as error:
        raise GuardianError(f"Kafka does not answer: {reason(error)}") from None


class Logs:
    """Fills in `sample.topics`: first `locate` the topics, then `read` them all."""

    def __init__(self, admin: AdminClient, timeout: float, sample: Sample) -> None:
        self._admin = admin
        self._timeout = timeout
        self._sample = sample
        self._sought: set[str] = set()
        self._led: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
        self._failed: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._has_controller = False

    def locate(self, topics: Collection[str], everything: ClusterMetadata | None = None) -> None:
        names = sorted(set(topics) - self._sought)
        self._sought.update(names)
        if everything is None and len(names) > FEW_TOPICS:
            everything = metadata(self._admin, self._timeout)
        for name in names:
            listed = everything is not None and name in everything.topics
            cluster = everything if everything and listed else metadata(self._admin, self._timeout, name)
            self._has_controller = cluster.controller_id in cluster.brokers
            self._sample.brokers = len(cluster.brokers)
            topic = cluster.topics[name]
            if topic.error:
                message = f"cannot read topic {name}: {reason(topic.error)}"
                self._sample.problems.append(Problem(message, topic=name))
                continue
            found = self._sample.topics[name] = TopicSample(len(topic.partitions))
            for number, partition in topic.partitions.items():
                found.replicas[number] = Replicas(partition.leader, partition.replicas, len(partition.isrs))
                if partition.leader in cluster.brokers:
                    self._led[partition.leader].append((name, number))
                else:
                    self._failed[name, "no leader; its broker is down"].append(number)

    def survey(self, keep: Callable[[str], bool]) -> None:
        """Locate every topic that passes `keep`."""
        cluster = metadata(self._admin, self._timeout)
        self.locate(list(filter(keep, cluster.topics)), cluster)

    def read(self) -> None:
        topics = self._sample.topics
        descriptions = {}
        if topics and self._has_controller:  # The client would wait for one until the timeout.
            collection = TopicCollection(list(topics))
            descriptions = self._admin.describe_topics(collection, request_timeout=self._timeout)

        asked_starts = self._ask(OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)  # type: ignore[no-untyped-call]
        ends = self._collect(self._ask(OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED))  # type: ignore[no-untyped-call]
        starts = self._collect(asked_starts)
        # After the ends: in the other order, a record that arrived in between would look like a transaction.
        for partitions in self._led.values():
            partitions[:] = [key for key in partitions if key in ends and key in starts]
        stables = self._collect(self._ask(OffsetSpec.latest(), IsolationLevel.READ_COMMITTED))  # type: ignore[no-untyped-call]
        for key, stable in stables.items():
            end = ends[key]
            start = min(starts[key], end)
            topics[key[0]].logs[key[1]] = Log(start, max(start, min(stable, end)), end)

        wait(descriptions.values(), timeout=_ID_WAIT)
        for name, description in descriptions.items():
            if description.done() and not description.exception():
                topics[name].id = str(description.result().topic_id)
        for (name, why), numbers in self._failed.items():
            listing = ", ".join(map(str, sorted(set(numbers))))
            self._sample.problems.append(
                Problem(f"cannot read {name}, partitions {listing}: {why}", topic=name)
            )

    def _ask(self, spec: OffsetSpec, isolation: IsolationLevel) -> _Answers:
        """One request for each leader, because the client fails a whole request with any part of it."""
        answers: _Answers = {}
        for partitions in filter(None, self._led.values()):
            request = {TopicPartition(*key): spec for key in partitions}
            futures = self._admin.list_offsets(
                request, isolation_level=isolation, request_timeout=self._timeout
            )
            answers.update({(entry.topic, entry.partition): future for entry, future in futures.items()})
        return answers

    def _collect(self, answers: _Answers) -> dict[tuple[str, int], int]:
        offsets = {}
        for key, answer in answers.items():
            try:
                offsets[key] = answer.result().offset
            except KafkaException as error:
                self._failed[key[0], reason(error)].append(key[1])
        return offsets
