"""The admin client's errors, with messages for the user."""

from typing import Any, Self

from kio.schema.errors import ErrorCode

from guardian.errors import GuardianError

_REASONS = {
    ErrorCode.group_authorization_failed: "denied; it needs Describe on the group",
    ErrorCode.topic_authorization_failed: "denied; it needs Describe on the topic",
    ErrorCode.cluster_authorization_failed: "denied; it needs Describe on the cluster",
    ErrorCode.unknown_topic_or_partition: "it does not exist",
    ErrorCode.leader_not_available: "no leader; its broker is down",
    ErrorCode.not_leader_or_follower: "its leader is moving to another broker",
    ErrorCode.offset_not_available: "its new leader is not ready yet",
    ErrorCode.coordinator_not_available: "its coordinator is not available",
    ErrorCode.coordinator_load_in_progress: "its coordinator is still loading",
    ErrorCode.not_coordinator: "its coordinator is moving to another broker",
    ErrorCode.request_timed_out: "the broker did not answer in time",
    ErrorCode.unsupported_version: "the cluster does not support that",
}


class RequestError(GuardianError):
    """Raised if a whole call fails. Returned in place of a result if only one group or partition does."""

    def __init__(self, message: str, code: ErrorCode, *, retriable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.retriable = retriable

    @classmethod
    def of(cls, code: ErrorCode) -> Self:
        reason = _REASONS.get(code) or f"Kafka returned {code.name.upper()}"
        return cls(reason, code, retriable=code.retriable)


class CodecError(RequestError):
    """A request could not be encoded, or its answer decoded. One entry of a batch may be the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(message, ErrorCode.corrupt_message)


def error_in(entry: Any) -> RequestError | None:
    return RequestError.of(entry.error_code) if entry.error_code else None
