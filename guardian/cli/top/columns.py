"""What each table shows."""

from collections.abc import Callable, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from guardian.cli.render.chart import resample
from guardian.cli.render.lag_table import COLOURS
from guardian.cli.top.layout import Column
from guardian.kafka.admin.members import Member
from guardian.watch import formatting
from guardian.watch.formatting import UNKNOWN
from guardian.watch.readings import GroupReading, PartitionReading, Totals

Budget = dict[str, Any]  # One topic of `control.overview`.

_TREND_WIDTH = 10


class GroupRow(NamedTuple):
    reading: GroupReading
    budgets: list[Budget]  # Those of the topics that it reads.

    @property
    def budget(self) -> Budget | None:
        """The tightest enforced budget, or else the first."""
        return next(iter(enforced(self.budgets) or self.budgets), None)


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


def enforced(budgets: Sequence[Budget]) -> list[Budget]:
    """The budgets that limit producers now, tightest first."""
    enforcing = [budget for budget in budgets if budget["budget"] is not None and budget["mode"] == "enforce"]
    return sorted(enforcing, key=lambda budget: budget["budget"])


def format_budget(budget: Budget) -> str:
    if budget["budget"] is None:
        return "open"
    return f"{formatting.rate(budget['budget'])}/s{' (observed)' if budget['mode'] == 'observe' else ''}"


def outlook(reading: Totals) -> str:
    """The most urgent forecast. A loss that is a day or more away is not shown."""
    loss, limit = reading.time_to_loss, reading.time_to_max_age
    if loss is not None and loss < 86400 and not (limit and limit < loss):
        return f"loss in {formatting.duration(loss)}" if loss else "loss now"
    if limit is not None:
        return f"max_age in {formatting.duration(limit)}" if limit else "past max_age"
    return f"done in {formatting.duration(reading.time_to_drain)}" if reading.time_to_drain else ""


def partition_note(partition: PartitionReading) -> str:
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
    values = resample(times, lags, (times[0], times[-1]), min(_TREND_WIDTH, len(points)))
    # Scale to at least 10 s of traffic, so that a trivial lag looks small. The factor 1.4 keeps the bars
    # from touching the row above.
    top = 1.4 * max(10 * (row.reading.produce_rate or 0), *(value or 0 for value in values))
    return formatting.sparkline([*values, top])[:-1]


def _budget(row: GroupRow) -> str:
    if (budget := row.budget) is None:
        return ""
    return format_budget(budget) if budget["mode"] == "enforce" else "observed"


def _deadline(row: GroupRow) -> float | None:
    """Negative, so that the nearest sorts first."""
    times = [time for time in (row.reading.time_to_loss, row.reading.time_to_max_age) if time is not None]
    return -min(times) if times else None


def _reading_column(
    title: str, width: int, field: str, format_value: Callable[[Any], str], drop_order: int = 0
) -> Column[Any]:
    def value(row: Any) -> Any:
        return getattr(row.reading, field)

    return Column(title, width, lambda row: format_value(value(row)), value, drop_order=drop_order)


def _offset(offset: int | None) -> str:
    return UNKNOWN if offset is None else str(offset)


def _age(row: Any) -> str:
    return formatting.age(row.reading.age, row.reading.age_estimated)


def _member_count(row: GroupRow) -> str:
    return UNKNOWN if row.reading.members is None else formatting.count(len(row.reading.members))


def _topics(row: GroupRow) -> str:
    return formatting.listing([topic.topic for topic in row.reading.topics], 2)


def _client(row: PartitionRow) -> str:
    return UNKNOWN if row.client is None else row.client


def _host(row: MemberRow) -> str:
    return row.member.host.lstrip("/")


def _note_colour(row: PartitionRow) -> str:
    return "red" if row.reading.lost > 1 or row.reading.stalled_for else "yellow"


def _dim(_: object) -> str:
    return "dim"


def _verdict_colour(row: GroupRow) -> str:
    return COLOURS[row.reading.verdict]


def _assignment(row: MemberRow) -> str:
    assigned = sorted(row.member.assignment.items())
    return " ".join(f"{topic}/{','.join(map(str, sorted(numbers)))}" for topic, numbers in assigned) or "none"


def _rate_column(title: str, field: str, drop_order: int = 0) -> Column[Budget]:
    value = itemgetter(field)
    return Column(title, 12, lambda budget: formatting.rate(value(budget)), value, drop_order=drop_order)


_READINGS: list[Column[Any]] = [
    _reading_column("LAG", 7, "lag", formatting.count),
    Column("AGE", 8, _age, lambda row: row.reading.age),
    _reading_column("IN/S", 7, "produce_rate", formatting.rate, drop_order=3),
    _reading_column("OUT/S", 7, "drain_rate", formatting.rate, drop_order=3),
    _reading_column("GROWTH", 8, "growth", formatting.growth, drop_order=1),
]

GROUPS: list[Column[GroupRow]] = [
    Column("GROUP", 0, lambda row: row.reading.group, lambda row: row.reading.group.casefold()),
    Column("VERDICT", 16, lambda row: row.reading.verdict.label, colour=_verdict_colour, left=True),
    *_READINGS,
    Column("TREND", _TREND_WIDTH + 2, _trend, colour=_verdict_colour, left=True, drop_order=2),
    Column("BUDGET", 9, _budget, colour=lambda row: "cyan" if enforced(row.budgets) else "dim", drop_order=2),
    Column("OUTLOOK", 19, lambda row: outlook(row.reading), _deadline, left=True, drop_order=4),
    Column("KIND", 10, lambda row: row.reading.kind or UNKNOWN, colour=_dim, left=True, drop_order=5),
    Column("MEMBERS", 9, _member_count, drop_order=5),
    Column("TOPICS", 30, _topics, colour=_dim, left=True, drop_order=6),
]

PARTITIONS: list[Column[PartitionRow]] = [
    Column("PARTITION", 0, lambda row: row.name, lambda row: (row.topic, row.reading.partition)),
    *_READINGS,
    Column("NOTE", 16, lambda row: partition_note(row.reading), colour=_note_colour, left=True, drop_order=2),
    _reading_column("COMMITTED", 15, "committed", _offset, drop_order=4),
    _reading_column("END", 15, "end", _offset, drop_order=6),
    Column("CLIENT", 22, _client, lambda row: row.client, left=True, drop_order=5),
]

MEMBERS: list[Column[MemberRow]] = [
    Column("CLIENT", 0, lambda row: row.member.client, lambda row: row.member.client),
    Column("HOST", 17, _host, lambda row: row.member.host, left=True, drop_order=2),
    *_READINGS,
    Column("PARTITIONS", 24, _assignment, left=True, drop_order=2),
    Column("MEMBER ID", 40, lambda row: row.member.id, colour=_dim, left=True, drop_order=5),
]

BUDGETS: list[Column[Budget]] = [
    Column("TOPIC", 0, lambda budget: budget["topic"], lambda budget: budget["topic"]),
    Column("BUDGET", 20, format_budget, itemgetter("budget"), lambda row: "cyan" if enforced([row]) else ""),
    _rate_column("DEMAND/S", "demand"),
    _rate_column("ADMITTED/S", "admitted", drop_order=1),
    _rate_column("REFUSED/S", "refused"),
    Column("UNCONTROLLED/S", 16, lambda budget: formatting.rate(budget["uncontrolled"]), drop_order=4),
    Column("FOR GROUP", 26, lambda budget: budget["group"] or "an override", left=True, drop_order=3),
]

Event = dict[str, Any]  # As /api/v1/events gives it.

EVENTS: list[Column[Event]] = [
    Column("TIME", 17, lambda event: f"{datetime.fromtimestamp(event['time']):%b %d %H:%M:%S}", left=True),
    Column("KIND", 11, itemgetter("kind"), itemgetter("kind"), left=True, drop_order=1),
    Column("GROUP", 22, lambda event: event["group"] or "", itemgetter("group"), left=True),
    Column("EVENT", 0, itemgetter("text")),
]

ERRORS: list[Column[str]] = [Column("ERROR", 0, str, str)]
