"""The state of a cluster at one moment. What could not be read is left out, and a `Problem` says why."""

from dataclasses import dataclass, field
from typing import NamedTuple

from guardian.kafka.admin.members import Member


class LogOffsets(NamedTuple):
    """The offsets of one partition: start <= stable <= end."""

    start: int
    stable: int  # The last stable offset: below `end` only while a transaction is open.
    end: int


class Replicas(NamedTuple):
    leader: int  # -1 for none.
    brokers: list[int]  # The preferred leader comes first.
    in_sync: int


class Commit(NamedTuple):
    offset: int  # For a share group, the log's end less its lag.
    finished: int = 0  # Records beyond `offset` that a Guardian consumer has already finished.


@dataclass(frozen=True, slots=True)
class Problem:
    """What is missing from a sample or report, and why."""

    message: str
    group: str | None = None
    topic: str | None = None
    minor: bool = False  # The lag itself was read; only a detail is missing.


@dataclass(frozen=True, slots=True)
class Retention:
    """When a topic deletes records. None is no limit."""

    seconds: float | None = None
    bytes: int | None = None
    segment_seconds: float = 0
    segment_bytes: int = 0


@dataclass(slots=True)
class TopicSample:
    partitions: int
    logs: dict[int, LogOffsets] = field(default_factory=dict)  # Without the partitions that did not answer.
    id: str | None = None  # Changes when the topic is recreated. None if the cluster did not report it.
    replicas: dict[int, Replicas] = field(default_factory=dict)


@dataclass(slots=True)
class GroupSample:
    commits: dict[str, dict[int, Commit]] = field(default_factory=dict)  # Without uncommitted partitions.
    members: list[Member] | None = None  # None if they could not be read.
    state: str | None = None  # stable, rebalancing, empty, or dead for a group that Kafka does not know.
    kind: str | None = None  # classic, consumer (KIP-848), streams, share, or another protocol's name.

    @property
    def owners(self) -> list[Member] | None:
        """The members, or None for a share group, whose members share partitions."""
        return None if self.kind == "share" else self.members


@dataclass(slots=True)
class Sample:
    """Commits are read before the logs' ends, so a commit past its end is never an effect of timing."""

    at: float  # time.monotonic()
    wall: float  # time.time()
    groups: dict[str, GroupSample] = field(default_factory=dict)  # Without those whose commits were not read.
    topics: dict[str, TopicSample] = field(default_factory=dict)  # Without those that are missing or denied.
    problems: list[Problem] = field(default_factory=list)
    brokers: int | None = None
    cluster_id: str | None = None
    rewinds: dict[str, int] = field(default_factory=dict)  # Records by which each group's offsets went back.
