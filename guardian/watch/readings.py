"""What the watcher reports. The fields are those of the JSON, in seconds and records a second.

What is unknown is None, never 0. A forecast is also None when the event is not coming.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from guardian.kafka.admin.members import Member
from guardian.kafka.topics import PartitionId
from guardian.watch.sample import Problem


class Verdict(StrEnum):
    """Worst first."""

    LOSING_DATA = "losing_data"
    STALLED = "stalled"
    FALLING_BEHIND = "falling_behind"
    NO_MEMBERS = "no_members"
    REWOUND = "rewound"
    UNKNOWN = "unknown"
    CATCHING_UP = "catching_up"
    HEALTHY = "healthy"

    @property
    def label(self) -> str:
        return self.replace("_", " ")


@dataclass(slots=True)
class PartitionReading:
    partition: int
    committed: int | None = None
    end: int | None = None
    lag: int | None = None
    age: float | None = None
    age_estimated: bool = False
    produce_rate: float | None = None
    drain_rate: float | None = None
    growth: float | None = None
    finished: int = 0  # Finished beyond the commit, and so no part of the lag.
    held: int = 0  # The part of the lag that waits for an open transaction.
    lost: int = 0  # Deleted before the group read them.
    stalled_for: float | None = None


@dataclass(kw_only=True)
class Totals:
    """The readings of several partitions, taken together."""

    lag: int | None = None
    age: float | None = None
    age_estimated: bool = False
    produce_rate: float | None = None
    drain_rate: float | None = None
    growth: float | None = None
    skew: float | None = None  # The largest partition's lag over the mean: 1 is even.
    capacity_needed: float | None = None  # The multiple of the drain rate that would catch up in ten minutes.
    time_to_drain: float | None = None
    time_to_max_age: float | None = None
    time_to_loss: float | None = None
    max_age: float | None = None


@dataclass(slots=True)
class Point:
    """A group at one moment of its history."""

    time: float  # Seconds since the epoch.
    lag: float | None
    age: float | None
    produce_rate: float | None
    drain_rate: float | None


@dataclass
class _TopicFields:  # This and _GroupFields are base classes so that they precede the totals in the JSON.
    topic: str


@dataclass
class _GroupFields:
    group: str
    verdict: Verdict = Verdict.UNKNOWN
    evidence: str = ""


@dataclass
class TopicReading(Totals, _TopicFields):
    partitions: list[PartitionReading] = field(default_factory=list)


@dataclass
class GroupReading(Totals, _GroupFields):
    state: str | None = None
    kind: str | None = None
    members: list[Member] | None = None
    topics: list[TopicReading] = field(default_factory=list)
    history: list[Point] = field(default_factory=list)  # Oldest first, and only from a running watcher.

    def owners(self) -> dict[PartitionId, str]:
        """The id of each partition's member. Empty for a share group, whose members share partitions."""
        return {
            (topic, number): member.id
            for member in (self.kind != "share" and self.members) or ()
            for topic, numbers in member.assignment.items()
            for number in numbers
        }


@dataclass(slots=True)
class Report:
    time: float  # When the sample was taken, in seconds since the epoch.
    groups: list[GroupReading] = field(default_factory=list)  # Worst first.
    errors: list[Problem] = field(default_factory=list)
