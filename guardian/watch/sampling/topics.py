"""Samples topics: their partitions, ids, and the offsets at which each log starts and ends."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.topics import EARLIEST, LATEST, Leaders
from guardian.kafka.topics import PartitionId
from guardian.watch.sample import LogOffsets, Problem, Replicas, Sample, TopicSample


def leaders(admin: Admin, topics: Mapping[str, TopicSample]) -> Leaders:
    ids = {(name, n): each.leader for name, topic in topics.items() for n, each in topic.replicas.items()}
    return Leaders(admin, ids)


class TopicSampler:
    """Fills in `sample.topics`: first `locate` the topics, then call `read_offsets`."""

    def __init__(self, admin: Admin, sample: Sample) -> None:
        self._admin = admin
        self._sample = sample
        self._requested: set[str] = set()
        self._failed: defaultdict[tuple[str, str], list[int]] = defaultdict(list)  # By topic and reason.

    def locate(self, topics: Collection[str]) -> None:
        """Fetch the metadata of these topics, unless this sample has it already."""
        if names := set(topics) - self._requested:
            self._add(self._admin.metadata(names), names.__contains__)

    def locate_all(self, keep: Callable[[str], bool]) -> None:
        """Locate every topic that passes `keep`."""
        self._add(self._admin.metadata(None), keep)

    def read_offsets(self) -> None:
        topics = self._sample.topics
        brokers = leaders(self._admin, topics)
        ends = self._offsets(brokers, [(name, n) for name in topics for n in topics[name].replicas], LATEST)
        # After the ends: in the other order, a record that arrived in between would look like a transaction.
        stables = self._offsets(brokers, ends, LATEST, read_committed=True)
        for tp, start in self._offsets(brokers, stables, EARLIEST).items():
            start, end = min(start, ends[tp]), ends[tp]
            topics[tp[0]].logs[tp[1]] = LogOffsets(start, max(start, min(stables[tp], end)), end)
        for (name, reason), numbers in self._failed.items():
            message = f"cannot read {name}, partitions {', '.join(map(str, sorted(numbers)))}: {reason}"
            self._sample.problems.append(Problem(message, topic=name))

    def _add(self, metadata: Any, keep: Callable[[str], bool]) -> None:
        self._sample.brokers, self._sample.cluster_id = len(metadata.brokers), metadata.cluster_id
        for topic in metadata.topics:
            if not keep(topic.name) or topic.name in self._requested:
                continue
            self._requested.add(topic.name)
            if topic.error_code:
                message = f"cannot read topic {topic.name}: {RequestError.of(topic.error_code)}"
                self._sample.problems.append(Problem(message, topic=topic.name))
                continue
            replicas = {
                each.partition_index: Replicas(each.leader_id, list(each.replica_nodes), len(each.isr_nodes))
                for each in topic.partitions
            }
            topic_id = str(uuid) if (uuid := getattr(topic, "topic_id", None)) else None
            self._sample.topics[topic.name] = TopicSample(len(replicas), {}, topic_id, replicas)

    def _offsets(
        self, brokers: Leaders, tps: Iterable[PartitionId], timestamp: int, *, read_committed: bool = False
    ) -> dict[PartitionId, int]:
        offsets = {}
        for tp, response in brokers.offsets(tps, timestamp, read_committed=read_committed).items():
            if isinstance(response, RequestError):
                self._failed[tp[0], str(response)].append(tp[1])
            elif response.offset < 0:
                self._failed[tp[0], "its leader gave no offset"].append(tp[1])
            else:
                offsets[tp] = response.offset
        return offsets
