"""What counts as trouble."""

from collections.abc import Sequence
from typing import NamedTuple

from guardian.patterns import matches_any
from guardian.watch.readings import GroupReading, Report, Verdict

_NEAR_LOSS = 0.25  # Time to loss over age: the oldest record has used four fifths of its retention.


class Condition(NamedTuple):
    trouble: bool | None  # None neither starts an incident nor ends one.
    state: str  # It follows the name: "billing is stalled".
    evidence: str = ""
    loss: bool = False


GONE = Condition(False, "is gone", "The group was deleted, or is no longer watched.")
READABLE = Condition(False, "can be read again")


def unreadable(cause: str) -> Condition:
    return Condition(True, "cannot be read", f"No group's trouble can be seen: {cause}.")


def of_report(report: Report, batch: Sequence[str]) -> tuple[dict[str | None, Condition], Condition | None]:
    """Each group's condition, worst first, and that of a group which the report lacks. The key None is the cluster."""
    found: dict[str | None, Condition] = {None: READABLE}
    for group in report.groups:
        found[group.group] = of_group(group, batch=matches_any(group.group, batch))
    errors = [error for error in report.errors if not error.minor]
    for error in errors:
        found.setdefault(error.group, Condition(None, "cannot be read"))
    # An error of no group and no topic may be a broker that did not list its groups.
    return found, None if any(error.group is None and error.topic is None for error in errors) else GONE


def of_group(group: GroupReading, *, batch: bool) -> Condition:
    verdict, evidence = group.verdict, group.evidence
    state = "has no members" if verdict is Verdict.NO_MEMBERS else f"is {verdict.label}"
    if verdict is Verdict.LOSING_DATA:
        return Condition(True, state, evidence, loss=True)
    abandoned = verdict is Verdict.NO_MEMBERS and group.lag
    if not batch and (abandoned or verdict in (Verdict.STALLED, Verdict.FALLING_BEHIND)):
        return Condition(True, state, evidence)
    if verdict is Verdict.HEALTHY or (verdict is Verdict.NO_MEMBERS and group.lag == 0):
        return Condition(False, "has recovered", evidence)
    if group.time_to_max_age == 0:
        return Condition(True, "is past its max_age", evidence)
    if group.time_to_loss is not None and group.time_to_loss < _NEAR_LOSS * (group.age or 0):
        return Condition(True, "is about to lose data", evidence)
    if (batch and group.lag is not None) or (verdict is Verdict.UNKNOWN and _lacks_only_commits(group)):
        return Condition(False, "has recovered", evidence)
    return Condition(None, state, evidence)


def _lacks_only_commits(group: GroupReading) -> bool:
    """An idle partition may never get a commit. Its group's incident must still end, or it would hide the next."""
    parts = [part for topic in group.topics for part in topic.partitions]
    committed = [part for part in parts if part.committed is not None]
    return (
        0 < len(committed) < len(parts)
        and all(topic.partitions for topic in group.topics)
        and all(part.lag == 0 or (part.lag and part.drain_rate) for part in committed)
    )
