"""Creates, deletes and measures topics, while brokers may be going down."""

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from tests.services.waiting import until

_TIMEOUT = 120


def create(cluster, topic, partitions):
    new = [NewTopic(topic, partitions)]
    _repeat(
        cluster, lambda admin: admin.create_topics(new, request_timeout=10), KafkaError.TOPIC_ALREADY_EXISTS
    )


def delete(cluster, topic):
    _repeat(
        cluster,
        lambda admin: admin.delete_topics([topic], request_timeout=10),
        KafkaError.UNKNOWN_TOPIC_OR_PART,
    )


def ends(cluster, topic, partitions):
    """{partition: offset}, or None while a leader is missing."""
    admin = cluster.admin  # A broker's restart replaces it, and this one has to outlive its requests.
    try:
        if len(admin.list_topics(topic, timeout=5).topics[topic].partitions) < partitions:
            return None
        latest = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(partitions)}
        futures = admin.list_offsets(latest, request_timeout=5)
        return {tp.partition: future.result().offset for tp, future in futures.items()}
    except KafkaException:
        return None


def wait_until_empty(cluster, topic, partitions):
    """Then each partition has a leader, and none of them still serves a deleted topic of this name."""
    empty = dict.fromkeys(range(partitions), 0)
    until(lambda: ends(cluster, topic, partitions) == empty, _TIMEOUT, message=f"{topic} is not empty")


def _repeat(cluster, request, already_done):
    def succeeded():
        admin = cluster.admin
        (future,) = request(admin).values()
        error = future.exception()
        return not error or error.args[0].code() == already_done

    until(succeeded, _TIMEOUT, interval=0.2)
