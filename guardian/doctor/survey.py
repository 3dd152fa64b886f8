"""Asks the cluster what this principal may do. It changes nothing, and joins no group."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from kio.schema.errors import ErrorCode

from guardian.doctor.needs import Kind, Need, Visible
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.groups import list_groups
from guardian.kafka.admin.members import Description, describe_groups
from guardian.kafka.settings import Settings

_TIMEOUT = 15.0
_DENIED = KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED


@dataclass
class Resource:
    """A topic or group. `exists` and `rights` are None if Kafka did not report them."""

    exists: bool | None = None
    rights: Collection[str] | None = None
    error: str | None = None  # Why it cannot be used, whatever the rights.
    creatable: bool = False
    create_error: str | None = None  # Why it cannot be created, unless the cause is a missing ACL.
    config: dict[str, str] = field(default_factory=dict)


Survey = dict[tuple[Kind, str], Resource]


def visible(kafka: Settings) -> Visible:
    try:
        topics = clients.admin(kafka).list_topics(timeout=_TIMEOUT).topics
    except KafkaException as failure:
        raise GuardianError(f"cannot list the topics: {failure.args[0].str()}") from None
    with Admin(kafka, _TIMEOUT) as admin:
        return {"topic": sorted(topics), "group": sorted(list_groups(admin).groups)}


def take(kafka: Settings, needs: Sequence[Need]) -> Survey:
    names = {(need.kind, name) for need in needs for name in (*need.names, need.probe_name) if name}
    topics, groups = (sorted(name for kind, name in names if kind == each) for each in ("topic", "group"))
    with Admin(kafka, _TIMEOUT) as admin:
        results = describe_groups(admin, groups, rights=True)
    survey: Survey = {("group", name): _group(result) for name, result in results.items()}
    return survey | _topics(clients.admin(kafka), topics, needs)


def _group(result: Description | RequestError) -> Resource:
    if isinstance(result, RequestError):
        denied = result.code is ErrorCode.group_authorization_failed
        return Resource(rights=()) if denied else Resource(error=str(result))
    bits = result.operations
    rights = None if bits is None else {_right(each) for each in AclOperation if bits >> each.value & 1}
    return Resource(result.state != "dead", rights)


def _topics(admin: AdminClient, names: list[str], needs: Sequence[Need]) -> Survey:
    options = {"include_authorized_operations": True, "request_timeout": _TIMEOUT}
    results = admin.describe_topics(TopicCollection(names), **options) if names else {}
    survey: Survey = {("topic", name): _topic(result) for name, result in results.items()}

    configs = {need.name: dict(need.config) for need in needs if need.config}
    own = {name: survey["topic", name] for name in configs}
    # Validate the creation with the topic's settings, since the cluster's policy may refuse them.
    if absent := [NewTopic(name, 1, config=configs[name]) for name in own if own[name].exists is False]:
        for name, result in admin.create_topics(absent, validate_only=True, request_timeout=_TIMEOUT).items():
            failure = result.exception()
            own[name].creatable = not failure
            if failure and failure.args[0].code() not in _DENIED:
                own[name].create_error = failure.args[0].str()
    if present := [ConfigResource(ResourceType.TOPIC, name) for name, topic in own.items() if topic.exists]:
        for topic, result in admin.describe_configs(present, request_timeout=_TIMEOUT).items():
            if not result.exception():  # No role needs DescribeConfigs on these topics.
                own[topic.name].config = {key: entry.value for key, entry in result.result().items()}
    return survey


def _topic(result: "Future[Any]") -> Resource:
    try:
        description = result.result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() in _DENIED:
            return Resource(rights=())
        missing = error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
        return Resource(exists=False) if missing else Resource(error=error.str())
    operations = description.authorized_operations
    rights = None if operations is None else set(map(_right, operations))
    leaderless = [part.id for part in description.partitions if part.leader is None or part.leader.id < 0]
    return Resource(True, rights, f"partition {leaderless[0]} has no leader" if leaderless else None)


def _right(operation: AclOperation) -> str:
    return operation.name.title().replace("_", "")
