"""Asks the cluster what this principal may do. It changes nothing, and joins no group."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from guardian.doctor.needs import Kind, Need, Visible
from guardian.errors import GuardianError

_TIMEOUT = 15.0
_DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.GROUP_ID_NOT_FOUND)


@dataclass
class Resource:
    """What is None, Kafka would not tell."""

    exists: bool | None = None
    rights: Collection[str] | None = None
    fault: str | None = None  # Why it cannot be used, whatever the rights.
    creatable: bool = False
    config: dict[str, str] = field(default_factory=dict)


Survey = dict[tuple[Kind, str], Resource]


def visible(admin: AdminClient) -> Visible:
    try:
        groups = admin.list_consumer_groups(request_timeout=_TIMEOUT)
        topics = admin.list_topics(timeout=_TIMEOUT).topics
        return {"topic": sorted(topics), "group": sorted({group.group_id for group in groups.result().valid})}
    except KafkaException as failure:
        raise GuardianError(f"cannot list the topics and groups: {failure.args[0].str()}") from None


def take(admin: AdminClient, needs: Sequence[Need]) -> Survey:
    topics, groups = (
        sorted({name for need in needs if need.kind == kind for name in (*need.names, need.stand_in) if name})
        for kind in ("topic", "group")
    )
    asking = {"include_authorized_operations": True, "request_timeout": _TIMEOUT}
    answers: dict[Kind, dict[str, Future[Any]]] = {
        "topic": admin.describe_topics(TopicCollection(topics), **asking) if topics else {},
        "group": admin.describe_consumer_groups(groups, **asking) if groups else {},
    }
    survey = {(kind, name): _resource(answer) for kind in answers for name, answer in answers[kind].items()}

    configs = {need.name: dict(need.config) for need in needs if need.config}
    own = {name: survey["topic", name] for name in configs}
    # With its settings, since a cluster's policy may refuse those.
    if absent := [NewTopic(name, 1, config=configs[name]) for name in own if own[name].exists is False]:
        for name, answer in admin.create_topics(absent, validate_only=True, request_timeout=_TIMEOUT).items():
            own[name].creatable = not answer.exception()
    if present := [ConfigResource(ResourceType.TOPIC, name) for name, topic in own.items() if topic.exists]:
        for topic, answer in admin.describe_configs(present, request_timeout=_TIMEOUT).items():
            if not answer.exception():  # No role needs this right on these topics.
                own[topic.name].config = {key: entry.value for key, entry in answer.result().items()}
    return survey


def _resource(answer: "Future[Any]") -> Resource:
    try:
        description = answer.result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() in _DENIED:
            return Resource(rights=())
        return Resource(exists=False) if error.code() in _MISSING else Resource(fault=error.str())
    operations = description.authorized_operations
    rights = None if operations is None else {each.name.title().replace("_", "") for each in operations}
    partitions = getattr(description, "partitions", ())
    leaderless = [part.id for part in partitions if part.leader is None or part.leader.id < 0]
    return Resource(True, rights, f"partition {leaderless[0]} has no leader" if leaderless else None)
