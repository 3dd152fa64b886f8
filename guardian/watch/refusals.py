"""Kafka's errors, in words that say what to do."""

from confluent_kafka import KafkaError, KafkaException

_REASONS = {
    KafkaError.GROUP_AUTHORIZATION_FAILED: "denied; it takes Describe on the group",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "denied; it takes Describe on the topic",
    KafkaError.UNKNOWN_TOPIC_OR_PART: "it does not exist",
    KafkaError._TIMED_OUT: "the broker did not answer in time",
    KafkaError._TIMED_OUT_QUEUE: "the broker did not answer in time",
    KafkaError._TRANSPORT: "the broker cannot be reached",
    KafkaError._UNSUPPORTED_FEATURE: "the cluster does not support that",
}


def code(error: KafkaException | KafkaError) -> int:
    return _unwrap(error).code()


def reason(error: KafkaException | KafkaError) -> str:
    return _REASONS.get(code(error)) or _unwrap(error).str()


def _unwrap(error: KafkaException | KafkaError) -> KafkaError:
    unwrapped: KafkaError = error.args[0] if isinstance(error, KafkaException) else error
    return unwrapped
