"""The tables' rows, from a snapshot."""

from collections import defaultdict

from guardian.cli.top.columns import GroupRow, MemberRow, PartitionRow
from guardian.cli.top.feed import Snapshot
from guardian.kafka.admin.members import Member
from guardian.watch.analysis import forecasts
from guardian.watch.readings import GroupReading, PartitionReading, Totals


def groups(snapshot: Snapshot) -> list[GroupRow]:
    budgets = {budget["topic"]: budget for budget in snapshot.budgets}
    return [
        GroupRow(group, [budgets[topic.topic] for topic in group.topics if topic.topic in budgets])
        for group in (snapshot.report.groups if snapshot.report else ())
    ]


def partitions(group: GroupReading) -> list[PartitionRow]:
    """Those in trouble come first. The rest keep their places, which lag would shuffle with every commit."""
    assigned: defaultdict[tuple[str, int], list[Member]] = defaultdict(list)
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
    """Each with the readings of its partitions added up. A share group's members own none, so theirs are unknown."""
    held: defaultdict[str, list[PartitionReading]] = defaultdict(list)
    for row in partitions(group) if group.kind != "share" else ():
        for owner in row.members:
            held[owner.id].append(row.reading)
    rows = [MemberRow(member, Totals()) for member in group.members or ()]
    for member, totals in rows:
        forecasts.add_up(totals, held[member.id])
    return sorted(rows, key=lambda row: (row.member.client, row.member.id))
