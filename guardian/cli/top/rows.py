"""The tables' rows, from a snapshot."""

from collections import defaultdict

from guardian.cli.top.columns import GroupRow, MemberRow, PartitionRow
from guardian.cli.top.feed import Snapshot
from guardian.watch import forecasts
from guardian.watch.readings import GroupReading, PartitionReading, Totals


def groups(snapshot: Snapshot) -> list[GroupRow]:
    budgets = {budget["topic"]: budget for budget in snapshot.budgets}
    return [
        GroupRow(group, [budgets[topic.topic] for topic in group.topics if topic.topic in budgets])
        for group in (snapshot.report.groups if snapshot.report else ())
    ]


def partitions(group: GroupReading) -> list[PartitionRow]:
    """Those in trouble come first. The rest keep their places, which lag would shuffle with every commit."""
    owners = {
        (topic, number): member
        for member in group.members or ()
        for topic, numbers in member.assignment.items()
        for number in numbers
    }
    rows = [
        PartitionRow(topic.topic, reading, owners.get((topic.topic, reading.partition)))
        for topic in group.topics
        for reading in topic.partitions
    ]
    return sorted(rows, key=lambda row: (row.reading.lost <= 1, row.reading.stalled_for is None))


def members(group: GroupReading) -> list[MemberRow]:
    """Each with the readings of its partitions added up."""
    held: defaultdict[str, list[PartitionReading]] = defaultdict(list)
    for row in partitions(group):
        if row.owner:
            held[row.owner.id].append(row.reading)
    rows = [MemberRow(member, Totals()) for member in group.members or ()]
    for member, totals in rows:
        forecasts.add_up(totals, held[member.id])
    return sorted(rows, key=lambda row: (row.member.client, row.member.id))
