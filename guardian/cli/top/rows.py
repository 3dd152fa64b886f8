"""The tables' rows, from a snapshot."""

from collections import defaultdict

from guardian.cli.top.columns import GroupRow, MemberRow, PartitionRow
from guardian.cli.top.poller import Snapshot
from guardian.kafka.admin.members import Member
from guardian.kafka.topics import PartitionId
from guardian.watch.analysis import forecasts
from guardian.watch.readings import GroupReading, PartitionReading, Totals


def groups(snapshot: Snapshot) -> list[GroupRow]:
    budgets = {budget["topic"]: budget for budget in snapshot.budgets}
    return [
        GroupRow(group, [budgets[topic.topic] for topic in group.topics if topic.topic in budgets])
        for group in (snapshot.report.groups if snapshot.report else ())
    ]


def partitions(group: GroupReading) -> list[PartitionRow]:
    """Partitions that lost data or are stalled come first. Sorting the rest by lag would reorder them constantly."""
    assigned: defaultdict[PartitionId, list[Member]] = defaultdict(list)
    for member in group.members or ():
        for topic, numbers in member.assignment.items():
            for number in numbers:
                assigned[topic, number].append(member)
    rows = [
        PartitionRow(each.topic, reading, assigned[each.topic, reading.partition])
        for each in group.topics
        for reading in each.partitions
    ]
    return sorted(rows, key=lambda row: (row.reading.lost <= 1, row.reading.stalled_for is None))


def members(group: GroupReading) -> list[MemberRow]:
    """Each with the totals of its partitions. A share group's members own none, so their totals are unknown."""
    owned: defaultdict[str, list[PartitionReading]] = defaultdict(list)
    for row in partitions(group) if group.kind != "share" else ():
        for owner in row.members:
            owned[owner.id].append(row.reading)
    rows = [MemberRow(member, Totals()) for member in group.members or ()]
    for member, totals in rows:
        forecasts.add_up(totals, owned[member.id])
    return sorted(rows, key=lambda row: (row.member.client, row.member.id))
