"""Asks the cluster what this principal may do. It changes nothing, and joins no group."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, ClusterMetadata, ConfigResource, ResourceType  # type: ignore[attr-defined]
from kio.schema.errors import ErrorCode

from guardian.consume.group.transactional_producer import NO_COORDINATOR
from guardian.doctor.needs import Kind, Need, Visible
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.groups import list_groups
from guardian.kafka.admin.members import Description, describe_groups
from guardian.kafka.admin.transactions import transaction_error
from guardian.kafka.settings import Settings
from guardian.kafka.topics import (
    DENIED,
    Layout,
    Sources,
    create_topic,
    is_collision,
    layout_for,
    read_sources,
)

_TIMEOUT = 15.0


@dataclass
class Resource:
    """A topic, group or transactional id. `exists` and `rights` are None if Kafka did not report them."""

    exists: bool | None = None
    rights: Collection[str] | None = None
    error: str | None = None  # Why it cannot be used, whatever the rights.
    replicas: dict[int, list[int]] = field(default_factory=dict)  # Brokers' ids, by partition.
    # Only for Guardian's own topics:
    sources: Sources = field(default_factory=Sources)
    layout: Layout | None = None  # What Guardian would create it with.
    brokers: Sequence[int] = ()  # Those that could hold a replica.
    collides: bool = False
    creatable: bool = False
    create_error: str | None = None  # Why it cannot be created, unless the cause is a missing ACL.
    config: dict[str, str] = field(default_factory=dict)


Survey = dict[tuple[Kind, str], Resource]


def visible(kafka: Settings) -> Visible:
    topics = _metadata(clients.admin(kafka)).topics
    with Admin(kafka, _TIMEOUT) as admin:
        return {"topic": sorted(topics), "group": sorted(list_groups(admin).groups)}


def take(kafka: Settings, needs: Sequence[Need]) -> Survey:
    names = {(need.kind, name) for need in needs for name in (*need.names, need.probe_name) if name}
    topics, groups = (sorted(name for kind, name in names if kind == each) for each in ("topic", "group"))
    with Admin(kafka, _TIMEOUT) as admin:
        results = describe_groups(admin, groups, rights=True)
        survey: Survey = {("group", name): _group(result) for name, result in results.items()}
        survey |= {
            (kind, name): _transactions(admin, name) for kind, name in names if kind == "transactional-id"
        }
    return survey | _topics(clients.admin(kafka), topics, needs)


def _metadata(admin: AdminClient) -> ClusterMetadata:
    try:
        return admin.list_topics(timeout=_TIMEOUT)
    except KafkaException as failure:
        raise GuardianError(f"cannot list the topics: {failure.args[0].str()}") from None


def _group(result: Description | RequestError) -> Resource:
    if isinstance(result, RequestError):
        denied = result.code is ErrorCode.group_authorization_failed
        return Resource(rights=()) if denied else Resource(error=str(result))
    bits = result.operations
    rights = None if bits is None else {_right(each) for each in AclOperation if bits >> each.value & 1}
    return Resource(result.state != "dead", rights)


def _transactions(admin: Admin, transactional_id: str) -> Resource:
    if not (error := transaction_error(admin, transactional_id)):
        return Resource(rights={"Write"})
    if error.code is ErrorCode.transactional_id_authorization_failed:
        return Resource(rights=())
    return Resource(error=NO_COORDINATOR if error.code is ErrorCode.coordinator_not_available else str(error))


def _topics(admin: AdminClient, names: list[str], needs: Sequence[Need]) -> Survey:
    options = {"include_authorized_operations": True, "request_timeout": _TIMEOUT}
    results = admin.describe_topics(TopicCollection(names), **options) if names else {}
    survey: Survey = {("topic", name): _topic(result) for name, result in results.items()}

    own = {need.name: survey["topic", need.name] for need in needs if need.config}
    cluster = _metadata(admin)
    for need in needs:
        if need.config:
            _plan(admin, cluster, need, own[need.name])
    if present := [ConfigResource(ResourceType.TOPIC, name) for name, topic in own.items() if topic.exists]:
        for topic, result in admin.describe_configs(present, request_timeout=_TIMEOUT).items():
            if not result.exception():  # No role needs DescribeConfigs on these topics.
                own[topic.name].config = {key: entry.value for key, entry in result.result().items()}
    return survey


def _plan(admin: AdminClient, cluster: ClusterMetadata, need: Need, topic: Resource) -> None:
    """Find how Guardian would create the topic, and whether the cluster would let it."""
    config = need.config or {}
    topic.brokers = sorted(cluster.brokers)
    topic.sources = read_sources(admin, cluster, need.serves)
    topic.layout = layout_for(topic.sources, len(topic.brokers), 1, config)
    if topic.exists is False:
        error = create_topic(admin, need.name, topic.layout, config, validate_only=True)
        topic.creatable = not error
        if error and error.code() not in DENIED:
            topic.create_error, topic.collides = error.str(), is_collision(error)


def _topic(result: "Future[Any]") -> Resource:
    try:
        description = result.result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() in DENIED:
            return Resource(rights=())
        missing = error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
        return Resource(exists=False) if missing else Resource(error=error.str())
    operations = description.authorized_operations
    rights = None if operations is None else set(map(_right, operations))
    leaderless = [part.id for part in description.partitions if part.leader is None or part.leader.id < 0]
    replicas = {part.id: [node.id for node in part.replicas] for part in description.partitions}
    return Resource(
        True, rights, f"partition {leaderless[0]} has no leader" if leaderless else None, replicas
    )


def _right(operation: AclOperation) -> str:
    return operation.name.title().replace("_", "")
