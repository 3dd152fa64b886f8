"""Checks a report against thresholds."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from guardian.watch import formatting
from guardian.watch.readings import GroupReading, Report, Verdict


class CheckStatus(IntEnum):
    """The exit codes of monitoring plugins."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


_SEVERITY = [CheckStatus.CRITICAL, CheckStatus.WARNING, CheckStatus.UNKNOWN]


class CheckResult(NamedTuple):
    status: CheckStatus
    text: str


@dataclass(frozen=True)
class Thresholds:
    age: float | None = None
    lag: int | None = None
    growth: float | None = None
    verdicts: Collection[Verdict] = ()

    @property
    def needs_rates(self) -> bool:
        return self.growth is not None or bool(self.verdicts)


DEFAULT_CRITICAL = Thresholds(verdicts=(Verdict.LOSING_DATA, Verdict.STALLED))
DEFAULT_WARNING = Thresholds(verdicts=(Verdict.FALLING_BEHIND, Verdict.NO_MEMBERS, Verdict.REWOUND))
_FORMATTERS: dict[str, Callable[[float], str]] = {
    "age": formatting.duration,
    "lag": lambda lag: f"{lag:,}",
    "growth": lambda growth: f"{formatting.growth(growth)}/s",
}


def findings(report: Report, warning: Thresholds, critical: Thresholds) -> list[CheckResult]:
    """The most severe first, and one for a group at most. What cannot be read is never OK."""
    found = [CheckResult(CheckStatus.UNKNOWN, error.message) for error in report.errors if not error.minor]
    for group in report.groups:
        own = list(_breaches(group, critical, CheckStatus.CRITICAL))
        own += _breaches(group, warning, CheckStatus.WARNING)
        found += sorted(own, key=_severity)[:1]
    if not report.groups and not found:
        found.append(CheckResult(CheckStatus.UNKNOWN, "no consumer group matches"))
    return sorted(found, key=_severity)


def _severity(finding: CheckResult) -> int:
    return _SEVERITY.index(finding.status)


def _breaches(group: GroupReading, thresholds: Thresholds, status: CheckStatus) -> Iterator[CheckResult]:
    parts = [partition for topic in group.topics for partition in topic.partitions]
    unread = any(topic.lag is None and not topic.partitions for topic in group.topics)
    for name, formatted in _FORMATTERS.items():
        limit, value = getattr(thresholds, name), getattr(group, name)
        if limit is None:
            continue
        if value is None and name == "age":  # One old record is enough, whatever the others' ages.
            value = max((part.age for part in parts if part.age and part.age > limit), default=None)
        if value is not None and value > limit:
            yield CheckResult(status, f"{group.group}: {name} {formatted(value)} is over {formatted(limit)}")
        elif value is None or unread or any(getattr(part, name) is None for part in parts):
            yield CheckResult(CheckStatus.UNKNOWN, f"{group.group}: its {name} is unknown. {group.evidence}")
    finished = group.verdict is Verdict.NO_MEMBERS and group.lag == 0 and thresholds is DEFAULT_WARNING
    if group.verdict in thresholds.verdicts and not finished:
        yield CheckResult(status, f"{group.group}: {group.verdict.label}. {group.evidence}")
    elif thresholds.verdicts and group.verdict is Verdict.UNKNOWN:
        yield CheckResult(CheckStatus.UNKNOWN, f"{group.group}: {group.evidence}")
