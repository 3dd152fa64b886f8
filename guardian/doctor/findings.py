"""Compares each need with what the cluster reported. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardian.doctor.needs import Need
from guardian.doctor.survey import Resource, Survey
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
    configure: Sequence[str] = ()  # The settings to change.


def examine(need: Need, survey: Survey) -> Finding:
    resources = {name: survey[need.kind, name] for name in need.names}
    severity: Severity = "warn" if need.optional else "FAIL"
    if not resources:
        return _unmatched(need, survey, severity)
    rights = {name: resource.rights for name, resource in resources.items() if resource.rights is not None}
    if denied := [name for name in rights if need.right not in rights[name]]:
        remark = "denied" if need.matches is None else f"denied on {formatting.listing(denied)}"
        needs_creating = need.creates and not resources[need.name].exists
        return Finding(need, severity, remark, grant=True, create=needs_creating)
    for name, resource in resources.items():
        if resource.error:
            where = "" if need.matches is None else f"{name}: "
            return Finding(need, severity, where + resource.error)
    if need.matches is None and need.kind == "topic" and not resources[need.name].exists:
        return _absent(need, resources[need.name], severity)
    # A successful response already proves Describe.
    if need.right != "Describe" and len(rights) < len(resources):
        return Finding(need, "warn", "the cluster does not report rights here, so this is not checked")
    if need.config:
        actual = resources[need.name].config
        wrong = [key for key, value in need.config.items() if not _is_acceptable(key, actual.get(key), value)]
        if wrong:
            found = ", ".join(f"{key}={actual[key]}" for key in wrong)
            return Finding(need, "warn", f"it has {found}", configure=wrong)
    return Finding(need, "ok", "" if need.matches is None else f"{len(resources):,} visible")


def _is_acceptable(key: str, actual: str | None, wanted: str) -> bool:
    """A larger size limit is fine. Lowering it would keep the largest records out of the dead-letter topic."""
    return actual is None or (int(actual) >= int(wanted) if key == "max.message.bytes" else actual == wanted)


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
        return Finding(need, "warn", remark, create=True)
    if topic.create_error:
        remark = f"it does not exist, and cannot be created: {topic.create_error}"
        return Finding(need, "FAIL", remark, create=True)
    return Finding(need, "FAIL", "it does not exist, and creating it is denied", grant=True, create=True)
