"""Filters a report by group and topic."""

from dataclasses import replace

from guardian.patterns import is_pattern
from guardian.watch.analysis import forecasts
from guardian.watch.analysis.tracker import worst_first
from guardian.watch.readings import GroupReading, Report
from guardian.watch.sample import Problem
from guardian.watch.scope import Names, Scope, not_found


def filter_report(report: Report, groups: Names, topics: Names, *, partitions: bool) -> Report:
    """A copy with what matches. Totals are of the matching topics; a verdict is of the whole group."""
    scope = Scope(groups, topics)
    chosen = [_on_topics(group, scope) for group in report.groups if scope.has_group(group.group)]
    chosen = [group for group in chosen if group.topics or not topics]
    if not partitions:
        for group in chosen:
            group.topics = [replace(topic, partitions=[]) for topic in group.topics]
    errors = _errors_within(report, scope)
    if groups:  # Drop the errors of topics that none of these groups reads.
        read = {topic.topic for group in chosen for topic in group.topics}
        errors = [error for error in errors if error.group or error.topic is None or error.topic in read]
    known = {group.group for group in report.groups}
    for name in sorted(scope.named - known - {error.group for error in errors}):
        errors.append(not_found(name, known, "the watcher sees"))
    seen = {topic.topic for group in report.groups for topic in group.topics} | {e.topic for e in errors}
    for name in topics:
        if not is_pattern(name) and name not in seen:
            errors.append(Problem(f"the watcher sees no group on topic {name}", topic=name))
    return Report(report.time, sorted(chosen, key=worst_first), errors)


def without(report: Report, groups: Names, topics: Names) -> Report:
    """A copy without the groups and topics that match, nor the groups that read only such topics."""
    scope = Scope(excluded_groups=groups, excluded_topics=topics)
    kept = [
        _on_topics(group, scope)
        for group in report.groups
        if scope.has_group(group.group)
        and (not group.topics or any(scope.has_topic(topic.topic) for topic in group.topics))
    ]
    return Report(report.time, sorted(kept, key=worst_first), _errors_within(report, scope))


def _errors_within(report: Report, scope: Scope) -> list[Problem]:
    return [
        error
        for error in report.errors
        if (error.group is None or scope.has_group(error.group))
        and (error.topic is None or scope.has_topic(error.topic))
    ]


def _on_topics(group: GroupReading, scope: Scope) -> GroupReading:
    """A copy with only the topics in scope, and with their totals."""
    topics = [topic for topic in group.topics if scope.has_topic(topic.topic)]
    if len(topics) == len(group.topics):
        return replace(group)
    filtered = GroupReading(
        group.group, group.verdict, group.evidence, group.state, group.kind, group.members, topics
    )
    filtered.history = group.history
    forecasts.add_up(filtered, topics)
    forecasts.set_group_deadlines(filtered)
    if all(topic.time_to_drain is not None for topic in topics):
        filtered.time_to_drain = max((topic.time_to_drain or 0.0 for topic in topics), default=None)
    filtered.skew = forecasts.skew([partition.lag for topic in topics for partition in topic.partitions])
    return filtered
