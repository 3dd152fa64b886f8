"""The topics' half of a sample: partitions, ids, and the offsets at which each log starts and ends."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.topics import EARLIEST, LATEST, Leaders, Partition
from guardian.watch.sample import Log, Problem, Replicas, Sample, TopicSample


def leaders(admin: Admin, topics: Mapping[str, TopicSample]) -> Leaders:
    ids = {(name, n): each.leader for name, topic in topics.items() for n, each in topic.replicas.items()}
    return Leaders(admin, ids)


class Logs:
    """Fills in `sample.topics`: first `locate` the topics, then `read` them all."""

    def __init__(self, admin: Admin, sample: Sample) -> None:
        self._admin = admin
        self._sample = sample
        self._sought: set[str] = set()
        self._failed: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def locate(self, topics: Collection[str]) -> None:
        if names := set(topics) - self._sought:
            self._add(self._admin.metadata(names), names.__contains__)

    def survey(self, keep: Callable[[str], bool]) -> None:
        """Locate every topic that passes `keep`."""
        self._add(self._admin.metadata(None), keep)

    def read(self) -> None:
        topics = self._sample.topics
        asked = leaders(self._admin, topics)
        ends = self._offsets(asked, [(name, n) for name in topics for n in topics[name].replicas], LATEST)
        # After the ends: in the other order, a record that arrived in between would look like a transaction.
        stables = self._offsets(asked, ends, LATEST, read_committed=True)
        for key, start in self._offsets(asked, stables, EARLIEST).items():
            start, end = min(start, ends[key]), ends[key]
            topics[key[0]].logs[key[1]] = Log(start, max(start, min(stables[key], end)), end)
        for (name, why), numbers in self._failed.items():
            message = f"cannot read {name}, partitions {', '.join(map(str, sorted(numbers)))}: {why}"
            self._sample.problems.append(Problem(message, topic=name))

    def _add(self, metadata: Any, keep: Callable[[str], bool]) -> None:
        self._sample.brokers = len(metadata.brokers)
        for topic in metadata.topics:
            if not keep(topic.name) or topic.name in self._sought:
                continue
            self._sought.add(topic.name)
            if topic.error_code:
                message = f"cannot read topic {topic.name}: {RequestError.of(topic.error_code)}"
                self._sample.problems.append(Problem(message, topic=topic.name))
                continue
            replicas = {
                each.partition_index: Replicas(each.leader_id, list(each.replica_nodes), len(each.isr_nodes))
                for each in topic.partitions
            }
            topic_id = getattr(topic, "topic_id", None)
            self._sample.topics[topic.name] = TopicSample(
                len(replicas), {}, topic_id and str(topic_id), replicas
            )

    def _offsets(
        self, asked: Leaders, partitions: Iterable[Partition], timestamp: int, *, read_committed: bool = False
    ) -> dict[Partition, int]:
        offsets = {}
        for key, answer in asked.offsets(partitions, timestamp, read_committed=read_committed).items():
            if isinstance(answer, RequestError):
                self._failed[key[0], str(answer)].append(key[1])
            elif answer.offset < 0:
                self._failed[key[0], "its leader gave no offset"].append(key[1])
            else:
                offsets[key] = answer.offset
        return offsets
