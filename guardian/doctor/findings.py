"""Holds each need against what the cluster said. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardian.doctor.needs import Need
from guardian.doctor.survey import Resource, Survey

Status = Literal["ok", "warn", "FAIL"]


@dataclass(frozen=True)
class Finding:
    need: Need
    status: Status
    remark: str = ""
    # What would mend it:
    grant: bool = False
    create: bool = False
    configure: Sequence[str] = ()  # The settings to change.


def examine(need: Need, survey: Survey) -> Finding:
    resources = {name: survey[need.kind, name] for name in need.names}
    lacking: Status = "warn" if need.optional else "FAIL"
    if not resources:
        return _unmatched(need, survey, lacking)
    if denied := [
        name for name, it in resources.items() if it.rights is not None and need.right not in it.rights
    ]:
        remark = "denied" if need.matches is None else f"denied on {_some(denied)}"
        unseen = need.creates and not resources[need.name].exists
        return Finding(need, lacking, remark, grant=True, create=unseen)
    for name, resource in resources.items():
        if resource.fault:
            return Finding(
                need, lacking, resource.fault if need.matches is None else f"{name}: {resource.fault}"
            )
    if need.matches is None and need.kind == "topic" and not resources[need.name].exists:
        return _absent(need, resources[need.name], lacking)
    # Describe is proven by the answer itself.
    if need.right != "Describe" and any(resource.rights is None for resource in resources.values()):
        return Finding(need, "warn", "the cluster does not report rights here, so this is not checked")
    if need.config:
        actual = resources[need.name].config
        if wrong := [key for key, value in need.config.items() if not _serves(key, actual.get(key), value)]:
            found = ", ".join(f"{key}={actual[key]}" for key in wrong)
            return Finding(need, "warn", f"it has {found}", configure=wrong)
    return Finding(need, "ok", "" if need.matches is None else f"{len(resources):,} visible")


def _serves(key: str, actual: str | None, wanted: str) -> bool:
    """To lower a larger size limit would leave the largest records without a dead letter."""
    return actual is None or (int(actual) >= int(wanted) if key == "max.message.bytes" else actual == wanted)


def _unmatched(need: Need, survey: Survey, lacking: Status) -> Finding:
    if not need.stand_in:
        return Finding(need, "warn", "none is visible; Kafka hides what may not be described")
    if survey[need.kind, need.stand_in].rights == ():
        return Finding(need, lacking, "none is visible, and no ACL covers the pattern", grant=True)
    return Finding(need, "warn", "none exists yet")


def _absent(need: Need, topic: Resource, lacking: Status) -> Finding:
    """Kafka reports no rights on a topic that does not exist, so it is never plainly ok."""
    if not need.config:
        return Finding(need, lacking, "it does not exist", create=True)
    if not need.creates:
        return Finding(need, "warn", "it does not exist; a watcher with a `protect` rule creates it")
    if topic.creatable:
        return Finding(
            need, "warn", f"it is created on first use; {need.right} is not checked until then", create=True
        )
    if topic.obstacle:
        return Finding(
            need, "FAIL", f"it does not exist, and cannot be created: {topic.obstacle}", create=True
        )
    return Finding(need, "FAIL", "it does not exist, and may not be created", grant=True, create=True)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
