"""What each table shows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from guardian.cli.render.chart import resample
from guardian.cli.render.lag_table import COLOURS
from guardian.cli.top.layout import Column
from guardian.kafka.admin.members import Member
from guardian.watch import formatting
from guardian.watch.readings import GroupReading, PartitionReading, Totals

Budget = dict[str, Any]  # One topic of `control.overview`.

_TREND = 10


class GroupRow(NamedTuple):
    reading: GroupReading
    budgets: list[Budget]  # Those of the topics that it reads.

    @property
    def budget(self) -> Budget | None:
        """The one that matters most."""
        return next(iter(limited(self.budgets) or self.budgets), None)


class PartitionRow(NamedTuple):
    topic: str
    reading: PartitionReading
    members: list[Member]  # Those that it is assigned to. Only a share group has several.

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.reading.partition}"

    @property
    def client(self) -> str | None:
        if len(self.members) > 1:
            return f"shared by {len(self.members):,}"
        return self.members[0].client if self.members else None


class MemberRow(NamedTuple):
    member: Member
    reading: Totals


def limited(budgets: Sequence[Budget]) -> list[Budget]:
    """Those that hold producers back now, tightest first."""
    holding = [budget for budget in budgets if budget["budget"] is not None and budget["mode"] == "enforce"]
    return sorted(holding, key=lambda budget: budget["budget"])


def allowance(budget: Budget) -> str:
    if budget["budget"] is None:
        return "open"
    return f"{formatting.rate(budget['budget'])}/s{' (observed)' if budget['mode'] == 'observe' else ''}"


def outlook(reading: Totals) -> str:
    """What comes next. A loss that is days away is not news."""
    loss, limit = reading.time_to_loss, reading.time_to_max_age
    if loss is not None and loss < 86400 and not (limit and limit < loss):
        return f"loss in {formatting.duration(loss)}" if loss else "loss now"
    if limit is not None:
        return f"max_age in {formatting.duration(limit)}" if limit else "past max_age"
    return f"done in {formatting.duration(reading.time_to_drain)}" if reading.time_to_drain else ""


def condition(partition: PartitionReading) -> str:
    if partition.lost > 1:
        return f"lost {formatting.count(partition.lost)}"
    if partition.stalled_for is not None:
        return f"stalled {formatting.duration(partition.stalled_for)}"
    if partition.held:
        return f"held {formatting.count(partition.held)}"
    return "no commit" if partition.committed is None else ""


def _trend(row: GroupRow) -> str:
    points = row.reading.history
    if len(points) < 2 or points[-1].time <= points[0].time:
        return ""
    times, lags = [point.time for point in points], [point.lag for point in points]
    values = resample(times, lags, (times[0], times[-1]), min(_TREND, len(points)))
    # A few seconds of traffic are no lag to speak of, and bars of full height would merge with the row above.
    top = 1.4 * max(10 * (row.reading.produce_rate or 0), *(value or 0 for value in values))
    return formatting.sparkline([*values, top])[:-1]


def _budget(row: GroupRow) -> str:
    if (budget := row.budget) is None:
        return ""
    return allowance(budget) if budget["mode"] == "enforce" else "observed"


def _deadline(row: GroupRow) -> float | None:
    """Negative, so that the nearest sorts first."""
    times = [time for time in (row.reading.time_to_loss, row.reading.time_to_max_age) if time is not None]
    return -min(times) if times else None


def _number(title: str, width: int, field: str, say: Callable[[Any], str], spare: int = 0) -> Column[Any]:
    def value(row: Any) -> Any:
        return getattr(row.reading, field)

    return Column(title, width, lambda row: say(value(row)), value, spare=spare)


def _offset(offset: int | None) -> str:
    return formatting.UNKNOWN if offset is None else str(offset)


def _verdict_colour(row: GroupRow) -> str:
    return COLOURS[row.reading.verdict]


def _assignment(row: MemberRow) -> str:
    held = sorted(row.member.assignment.items())
    return " ".join(f"{topic}/{','.join(map(str, sorted(numbers)))}" for topic, numbers in held) or "none"


def _flow(title: str, field: str, spare: int = 0) -> Column[Budget]:
    return Column(
        title, 12, lambda budget: formatting.rate(budget[field]), lambda budget: budget[field], spare=spare
    )


_READINGS: list[Column[Any]] = [
    _number("LAG", 7, "lag", formatting.count),
    Column(
        "AGE",
        8,
        lambda row: formatting.age(row.reading.age, row.reading.age_estimated),
        lambda row: row.reading.age,
    ),
    _number("IN/S", 7, "produce_rate", formatting.rate, spare=3),
    _number("OUT/S", 7, "drain_rate", formatting.rate, spare=3),
    _number("GROWTH", 8, "growth", formatting.growth, spare=1),
]

GROUPS: list[Column[GroupRow]] = [
    Column("GROUP", 0, lambda row: row.reading.group, lambda row: row.reading.group.casefold()),
    Column("VERDICT", 16, lambda row: row.reading.verdict.label, colour=_verdict_colour, left=True),
    *_READINGS,
    Column("TREND", _TREND + 2, _trend, colour=_verdict_colour, left=True, spare=2),
    Column("BUDGET", 9, _budget, colour=lambda row: "cyan" if limited(row.budgets) else "dim", spare=2),
    Column("OUTLOOK", 19, lambda row: outlook(row.reading), _deadline, left=True, spare=4),
    Column(
        "KIND",
        10,
        lambda row: row.reading.kind or formatting.UNKNOWN,
        colour=lambda row: "dim",
        left=True,
        spare=5,
    ),
    Column(
        "MEMBERS",
        9,
        lambda row: formatting.count(None if row.reading.members is None else len(row.reading.members)),
        spare=5,
    ),
    Column(
        "TOPICS",
        30,
        lambda row: formatting.listing([topic.topic for topic in row.reading.topics], 2),
        colour=lambda row: "dim",
        left=True,
        spare=6,
    ),
]

PARTITIONS: list[Column[PartitionRow]] = [
    Column("PARTITION", 0, lambda row: row.name, lambda row: (row.topic, row.reading.partition)),
    *_READINGS,
    Column(
        "NOTE",
        16,
        lambda row: condition(row.reading),
        colour=lambda row: "red" if row.reading.lost > 1 or row.reading.stalled_for else "yellow",
        left=True,
        spare=2,
    ),
    _number("COMMITTED", 15, "committed", _offset, spare=4),
    _number("END", 15, "end", _offset, spare=6),
    Column(
        "CLIENT",
        22,
        lambda row: formatting.UNKNOWN if row.client is None else row.client,
        lambda row: row.client,
        left=True,
        spare=5,
    ),
]

MEMBERS: list[Column[MemberRow]] = [
    Column("CLIENT", 0, lambda row: row.member.client, lambda row: row.member.client),
    Column(
        "HOST", 17, lambda row: row.member.host.lstrip("/"), lambda row: row.member.host, left=True, spare=2
    ),
    *_READINGS,
    Column("PARTITIONS", 24, _assignment, left=True, spare=2),
    Column("MEMBER ID", 40, lambda row: row.member.id, colour=lambda row: "dim", left=True, spare=5),
]

BUDGETS: list[Column[Budget]] = [
    Column("TOPIC", 0, lambda budget: budget["topic"], lambda budget: budget["topic"]),
    Column(
        "BUDGET",
        20,
        allowance,
        lambda budget: budget["budget"],
        lambda budget: "cyan" if limited([budget]) else "",
    ),
    _flow("DEMAND/S", "demand"),
    _flow("ADMITTED/S", "admitted", spare=1),
    _flow("REFUSED/S", "refused"),
    Column("UNCONTROLLED/S", 16, lambda budget: formatting.rate(budget["uncontrolled"]), spare=4),
    Column("FOR GROUP", 26, lambda budget: budget["group"] or "an override", left=True, spare=3),
]

ERRORS: list[Column[str]] = [Column("ERROR", 0, str, str)]
