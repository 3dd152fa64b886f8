"""Finds the events in a run of reports: verdicts, rebalances, rewinds and losses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from guardian.history.events import Event
from guardian.kafka.admin.members import Member
from guardian.watch import formatting
from guardian.watch.readings import GroupReading, Report, Verdict

_LOSS_INTERVAL = 300.0  # Between two events about a loss that goes on growing.


@dataclass(slots=True)
class _Known:
    verdict: Verdict | None = None  # None until it has had one other than unknown.
    members: list[Member] | None = None  # As of the last time that it was not rebalancing.
    losses: dict[str, tuple[float, int]] = field(
        default_factory=dict
    )  # By topic: the last event's time and count.


class GroupChanges:
    def __init__(self) -> None:
        self._groups: dict[str, _Known] = {}

    def find(self, report: Report, rewinds: Mapping[str, int]) -> Iterator[Event]:
        now = report.time
        for group in report.groups:
            known = self._groups.get(group.group) or self._groups.setdefault(group.group, _Known())
            yield from _rebalance(now, group, known)
            if records := rewinds.get(group.group):
                text = f"Its offsets went back by {formatting.records(records)}."
                yield Event(now, "rewind", group.group, None, None, records, text)
            yield from _losses(now, group, known)
            if group.verdict is not known.verdict and (known.verdict or group.verdict is not Verdict.UNKNOWN):
                text = f"{group.verdict.label.capitalize()}. {group.evidence}"
                old, known.verdict = known.verdict and known.verdict.value, group.verdict
                yield Event(now, "verdict", group.group, None, old, group.verdict.value, text)
        # An error about no particular group or topic may be why a group is missing.
        if all(error.group or error.topic or error.minor for error in report.errors):
            present = {group.group for group in report.groups} | {error.group for error in report.errors}
            for name in self._groups.keys() - present:
                if (verdict := self._groups.pop(name).verdict) not in (None, Verdict.HEALTHY):
                    yield Event(now, "verdict", name, None, str(verdict), None, "The group is gone.")


def _rebalance(now: float, group: GroupReading, known: _Known) -> Iterator[Event]:
    if group.members is None or group.state == "rebalancing":
        return
    previous, known.members = known.members, group.members
    if previous is None or previous == group.members:
        return
    before, after = _assignments(previous), _assignments(group.members)
    changes = [
        f"{formatting.listing(sorted(clients))} {verb}"
        for verb, members, others in (("joined", group.members, before), ("left", previous, after))
        if (clients := [member.client or member.id for member in members if member.id not in others])
    ]
    if before != after:
        what = " and ".join(changes) or "partitions moved"
        text = f"Rebalanced to {len(after):,} member{'s' * (len(after) != 1)}: {what}."
        yield Event(now, "rebalance", group.group, None, len(before), len(after), text)


def _assignments(members: list[Member]) -> dict[str, set[tuple[str, int]]]:
    return {m.id: {(topic, n) for topic, numbers in m.assignment.items() for n in numbers} for m in members}


def _losses(now: float, group: GroupReading, known: _Known) -> Iterator[Event]:
    if group.verdict is not Verdict.LOSING_DATA:
        known.losses.clear()
        return
    for topic in group.topics:
        lost = sum(part.lost for part in topic.partitions if part.lost > 1)
        at, before = known.losses.get(topic.topic, (now, 0))
        if not lost:  # The group has moved past it, so the next loss is a new one.
            known.losses.pop(topic.topic, None)
        elif not before or (lost > before and now - at >= _LOSS_INTERVAL):
            known.losses[topic.topic] = now, lost
            text = f"{formatting.records(lost)} of {topic.topic} were deleted before they were read."
            yield Event(now, "loss", group.group, topic.topic, before, lost, text)
