"""Compares each need with what the cluster reported. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from guardian.doctor.needs import Need
from guardian.doctor.survey import Resource, Survey
from guardian.kafka.topics import MAX_BYTES, MIN_IN_SYNC, Layout
from guardian.watch import formatting

Severity = Literal["ok", "warn", "FAIL"]


@dataclass(frozen=True)
class Finding:
    need: Need
    status: Severity
    remark: str = ""
    # What would fix it:
    grant: bool = False
    create: bool = False
    layout: Layout | None = None  # To create one of Guardian's own topics with.
    configure: Mapping[str, str] = field(default_factory=dict)
    reassign: Mapping[int, Sequence[int]] = field(default_factory=dict)  # Brokers' ids, by partition.


def examine(need: Need, survey: Survey) -> Finding:
    resources = {name: survey[need.kind, name] for name in need.names}
    severity: Severity = "warn" if need.optional else "FAIL"
    if not resources:
        return _unmatched(need, survey, severity)
    rights = {name: resource.rights for name, resource in resources.items() if resource.rights is not None}
    if denied := [name for name in rights if need.right not in rights[name]]:
        remark = "denied" if need.matches is None else f"denied on {formatting.listing(denied)}"
        needs_creating = need.creates and not resources[need.name].exists
        layout = resources[need.name].layout if needs_creating else None
        return Finding(need, severity, remark, grant=True, create=needs_creating, layout=layout)
    for name, resource in resources.items():
        if resource.error:
            where = "" if need.matches is None else f"{name}: "
            return Finding(need, severity, where + resource.error)
    if need.matches is None and need.kind == "topic" and not resources[need.name].exists:
        return _absent(need, resources[need.name], severity)
    if need.config and (finding := _unfit(need, resources[need.name])):
        return finding
    # A successful response already proves Describe.
    if need.right != "Describe" and len(rights) < len(resources):
        return Finding(need, "warn", "the cluster does not report rights here, so this is not checked")
    return Finding(need, "ok", "" if need.matches is None else f"{len(resources):,} visible")


def _unfit(need: Need, topic: Resource) -> Finding | None:
    """How one of Guardian's own topics falls short. Its settings are known only with DescribeConfigs."""
    sources, actual = topic.sources, topic.config
    replicas, in_sync = min(map(len, topic.replicas.values()), default=0), int(actual.get(MIN_IN_SYNC, 0))
    if replicas < max(sources.replicas, in_sync):
        count = max(sources.replicas, min(in_sync, len(topic.brokers)))
        reassign = {
            number: [*ids, *(each for each in topic.brokers if each not in ids)][: max(count, len(ids))]
            for number, ids in topic.replicas.items()
            if replicas < count
        }
        configure = {MIN_IN_SYNC: str(count)} if count < in_sync else {}
        needed = (
            f"its {MIN_IN_SYNC} is {in_sync}"
            if replicas < in_sync
            else f"the topic that it serves has {sources.replicas}"
        )
        # A single replica cannot be written under the usual min.insync.replicas of 2, which may be hidden.
        status: Severity = "FAIL" if replicas < max(in_sync, 2) else "warn"
        remark = f"its replication factor is {replicas}, and {needed}"
        return Finding(need, status, remark, configure=configure, reassign=reassign)
    wanted = dict(need.config or {}) | {MIN_IN_SYNC: str(min(sources.min_in_sync, replicas))}
    if wrong := {key: value for key, value in wanted.items() if not _suffices(key, actual.get(key), value)}:
        found = ", ".join(f"{key}={actual[key]}" for key in wrong)
        return Finding(need, "warn", f"it has {found}", configure=wrong)
    return None


def _suffices(key: str, actual: str | None, wanted: str) -> bool:
    is_minimum = key in (MAX_BYTES, MIN_IN_SYNC)
    return actual is None or (int(actual) >= int(wanted) if is_minimum else actual == wanted)


def _unmatched(need: Need, survey: Survey, severity: Severity) -> Finding:
    if not need.probe_name:
        return Finding(need, "warn", "none is visible; Kafka lists only those with a Describe ACL")
    if survey[need.kind, need.probe_name].rights == ():
        return Finding(need, severity, "none is visible, and no ACL covers the pattern", grant=True)
    return Finding(need, "warn", "none exists yet")


def _absent(need: Need, topic: Resource, severity: Severity) -> Finding:
    """Kafka reports no rights on a topic that does not exist, so the status is never ok."""
    if not need.config:
        return Finding(need, severity, "it does not exist", create=True)
    if not need.creates:
        return Finding(need, "warn", "it does not exist; a watcher with a `protect` rule creates it")
    if topic.creatable:
        remark = f"it is created on first use; {need.right} is not checked until then"
        return Finding(need, "warn", remark, create=True, layout=topic.layout)
    if topic.create_error:
        remark = f"it does not exist, and cannot be created: {topic.create_error}"
        return Finding(need, "FAIL", remark, create=True, layout=topic.layout)
    remark = "it does not exist, and creating it is denied"
    return Finding(need, "FAIL", remark, grant=True, create=True, layout=topic.layout)
