"""Says why a consumer cannot consume, and what to do about it. It does no I/O."""

from collections.abc import Collection, Mapping

from confluent_kafka import KafkaError

from guardian.consume.group.starts import Unstarted
from guardian.kafka.topics import PartitionId

_START_DELAY = 5.0  # A start that fails for less is a coordinator or a leader that moves.
_ADVICE = {
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "give all members of the group the same partition.assignment.strategy",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "grant this client Read on the group",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "grant this client Read on the topic",
    KafkaError.GROUP_MAX_SIZE_REACHED: "run fewer members, or raise the brokers' limit on a group's size",
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "set session.timeout.ms between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms"
    ),
    KafkaError._MAX_POLL_EXCEEDED: "do not block the event loop, or raise max.poll.interval.ms",
}
_DEFAULT_ADVICE = "run `guardian doctor consumer`, and look at the brokers' logs"


def with_advice(code: int, text: str) -> str:
    return f"{text}; {_ADVICE.get(code, _DEFAULT_ADVICE)}"


class Problems:
    def __init__(self, group: str) -> None:
        self._group = group
        self.is_member = False
        self._group_error: str | None = None  # The latest since the last assignment.
        self.fetch_errors: dict[PartitionId, str] = {}  # Until the partition is next read, or revoked.

    def joined(self) -> None:
        self.is_member, self._group_error = True, None

    def left(self) -> None:
        self.is_member = False

    def group_failed(self, text: str) -> None:
        self._group_error = text
        if text.startswith("JoinGroup"):  # After any other error a member stays one, until its session ends.
            self.left()

    def current(
        self, denied: Collection[str], any_topic: bool, unstarted: Mapping[PartitionId, Unstarted], now: float
    ) -> str | None:
        """`denied` are topics that may not be described. Without `any_topic`, a client does not try to join."""
        if denied:
            return with_advice(KafkaError.TOPIC_AUTHORIZATION_FAILED, f"topic {min(denied)} is denied")
        if not self.is_member and self._group_error:
            return f"cannot join group {self._group}: {self._group_error}"
        if not self.is_member and any_topic:
            return f"waiting to join group {self._group}; if this lasts, look for a member that delays the rebalance"
        for (topic, number), text in self.fetch_errors.items():
            return f"cannot read {topic}[{number}]: {text}"
        for (topic, number), partition in unstarted.items():
            if partition.error and now - partition.since > _START_DELAY:
                text = f"cannot find where {topic}[{number}] starts, still trying: {partition.error}"
                return with_advice(partition.error.code, text)
        return None
