"""The readings in Prometheus's text format.

It is written directly: prometheus-client would make several objects for each of some 300,000 series, at every
scrape. Series exist only in the current report, so those of a deleted group or topic go with it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from guardian.notify.receivers import Receivers
from guardian.service.cluster import Cluster
from guardian.service.monitor import Latest, Monitor, NoReading
from guardian.watch.readings import GroupReading, PartitionReading, TopicReading, Verdict
from guardian.watch.sample import LogOffsets, Replicas


class Metric(NamedTuple):
    name: str
    description: str
    type: str = "gauge"

    @property
    def header(self) -> str:
        return f"# HELP {self.name} {self.description}\n# TYPE {self.name} {self.type}\n"


class _Reading(NamedTuple):
    labels: str  # The cluster's label, or nothing.
    latest: Latest
    partitions: bool


_HEALTH = (
    Metric("guardian_watcher_up", "1 while the readings are current."),
    Metric("guardian_watcher_samples_total", "Samples started.", "counter"),
    Metric("guardian_watcher_failed_samples_total", "Samples that gave no readings.", "counter"),
    Metric("guardian_watcher_last_sample_timestamp_seconds", "When the last good sample was taken."),
    Metric("guardian_watcher_sample_duration_seconds", "How long the last sample took."),
    Metric("guardian_watcher_problems", "Groups, topics and brokers that the last sample could not read."),
)
_MARKS = {
    "batch": Metric("guardian_group_batch", "1 for a group that is marked as a batch job."),
    "silenced": Metric("guardian_group_silenced", "1 for a group while it is silenced."),
}
_NOTICES = Metric("guardian_notices_total", "Attempts to deliver a notice, and notices given up.", "counter")
_SENDING = Metric("guardian_notices_sending", "1 on the replica that sends notices.")
# Each is exported per group, as guardian_group_*, and per group and topic, as guardian_group_topic_*.
READINGS = {
    "lag": Metric("lag_records", "Records that wait to be consumed."),
    "age": Metric("age_seconds", "Time since the oldest unconsumed record was written."),
    "age_estimated": Metric("age_estimated", "1 if the age is an estimate from offsets."),
    "produce_rate": Metric("produce_rate", "Records written a second."),
    "drain_rate": Metric("drain_rate", "Records consumed a second."),
    "growth": Metric("growth_rate", "Records a second by which the lag grows."),
    "skew": Metric("skew_ratio", "The lag of the worst partition over the mean."),
    "capacity_needed": Metric(
        "capacity_needed_ratio", "The multiple of the drain rate to catch up in 10 minutes."
    ),
    "time_to_drain": Metric("time_to_drain_seconds", "Time until the lag is gone."),
    "time_to_max_age": Metric("time_to_max_age_seconds", "Time until the age passes max_age."),
    "time_to_loss": Metric("time_to_loss_seconds", "Time until retention may delete unread records."),
    "max_age": Metric("max_age_seconds", "The configured max_age."),
}
_LOG_METRICS: dict[Metric, Callable[[LogOffsets], int]] = {
    Metric("kafka_topic_partition_current_offset", "The offset at which the log ends."): attrgetter("end"),
    Metric("kafka_topic_partition_oldest_offset", "The offset at which the log starts."): attrgetter("start"),
}
_REPLICA_METRICS: dict[Metric, Callable[[Replicas], int]] = {
    Metric("kafka_topic_partition_leader", "The id of the leader, or -1."): lambda r: r.leader,
    Metric("kafka_topic_partition_replicas", "Replicas of the partition."): lambda r: len(r.brokers),
    Metric("kafka_topic_partition_in_sync_replica", "Replicas that are in sync."): lambda r: r.in_sync,
    Metric("kafka_topic_partition_leader_is_preferred", "1 if the preferred replica leads."): (
        lambda r: r.brokers[:1] == [r.leader]
    ),
    Metric("kafka_topic_partition_under_replicated_partition", "1 if some replica is not in sync."): (
        lambda r: r.in_sync < len(r.brokers)
    ),
}
_PARTITION_METRICS = {
    "committed": Metric("kafka_consumergroup_current_offset", "The committed offset."),
    "lag": Metric("kafka_consumergroup_lag", "Records that wait to be consumed."),
}
_TOPIC_METRICS: dict[Metric, Callable[[TopicReading], float | None]] = {
    # kafka_exporter's names. Prometheus allows the suffix _sum only on summaries, histograms and the untyped.
    Metric("kafka_consumergroup_lag_sum", "Lag, summed over partitions.", "untyped"): lambda topic: topic.lag,
    Metric(
        "kafka_consumergroup_current_offset_sum", "Committed offsets, summed over partitions.", "untyped"
    ): (lambda topic: _sum_committed(topic.partitions)),
    Metric("guardian_group_topic_stalled_partitions", "Partitions with lag whose commit does not advance."): (
        lambda topic: sum(p.stalled_for is not None for p in topic.partitions)
    ),
    Metric("guardian_group_topic_held_records", "Records blocked by an open transaction."): (
        lambda topic: sum(p.held for p in topic.partitions)
    ),
    Metric("guardian_group_topic_lost_records", "Records deleted between the commit and the log's start."): (
        lambda topic: sum(p.lost for p in topic.partitions)
    ),
}


def render(clusters: Sequence[Cluster], receivers: Receivers | None) -> Iterator[str]:
    """The /metrics page, in chunks. A cluster without a current reading has only the watcher's own health."""
    current: list[_Reading] = []
    health = []
    for cluster in clusters:
        labels, latest = _label("cluster", cluster.name) if cluster.name else "", None
        with suppress(NoReading):
            latest = cluster.monitor.latest()
            current.append(_Reading(labels, latest, cluster.config.partition_metrics))
        health.append((labels, _health(cluster.monitor, latest)))
    for index, metric in enumerate(_HEALTH):
        yield _family(metric, ((labels, values[index]) for labels, values in health))
    yield from _notices(
        [(labels, cluster) for (labels, _), cluster in zip(health, clusters, strict=True)], receivers
    )
    if current:
        yield from _topics(current)
        yield from _groups(current)


def _health(monitor: Monitor, latest: Latest | None) -> list[float | None]:
    """In the order of _HEALTH."""
    problems = sum(not error.minor for error in latest.report.errors) if latest else None
    duration = latest.duration if latest else None
    return [
        int(latest is not None),
        monitor.samples,
        monitor.failures,
        monitor.succeeded_at,
        duration,
        problems,
    ]


def _notices(clusters: list[tuple[str, Cluster]], receivers: Receivers | None) -> Iterator[str]:
    marks = [(labels, cluster.notice_loop.marks()) for labels, cluster in clusters]
    for mark, metric in _MARKS.items():
        yield _family(
            metric,
            ((_label("consumergroup", group, labels), 1) for labels, each in marks for group in each[mark]),
        )
    if receivers:
        yield _family(
            _NOTICES, ((_label("outcome", outcome), n) for outcome, n in receivers.counts().items())
        )
        yield _family(_SENDING, ((labels, cluster.notice_loop.sending) for labels, cluster in clusters))


def _topics(readings: list[_Reading]) -> Iterator[str]:
    brokers = ((each.labels, each.latest.cluster.brokers) for each in readings)
    yield _family(Metric("kafka_brokers", "Brokers in the cluster."), brokers)
    topics = [
        (_label("topic", name, each.labels), topic, each.partitions)
        for each in readings
        for name, topic in each.latest.cluster.topics.items()
    ]
    counts = ((labels, topic.partitions) for labels, topic, _ in topics)
    yield _family(Metric("kafka_topic_partitions", "Partitions of the topic."), counts)
    detailed = [(labels, topic) for labels, topic, partitions in topics if partitions]
    logs = [(f'{labels},partition="{n}"', log) for labels, t in detailed for n, log in t.logs.items()]
    for metric, log_value in _LOG_METRICS.items():
        yield _family(metric, ((labels, log_value(log)) for labels, log in logs))
    replicas = [(f'{labels},partition="{n}"', r) for labels, t in detailed for n, r in t.replicas.items()]
    for metric, replica_value in _REPLICA_METRICS.items():
        yield _family(metric, ((labels, replica_value(each)) for labels, each in replicas))


def _groups(readings: list[_Reading]) -> Iterator[str]:
    groups: list[tuple[str, GroupReading]] = []
    topics: list[tuple[str, TopicReading]] = []
    detailed: list[tuple[str, TopicReading]] = []
    for each in readings:
        own = [(_label("consumergroup", g.group, each.labels), g) for g in each.latest.report.groups]
        own_topics = [(_label("topic", t.topic, labels), t) for labels, group in own for t in group.topics]
        groups += own
        topics += own_topics
        detailed += own_topics if each.partitions else ()
    members = ((labels, len(group.members)) for labels, group in groups if group.members is not None)
    yield _family(Metric("kafka_consumergroup_members", "Members of the group."), members)
    verdicts = (
        (f'{labels},verdict="{each}"', group.verdict is each) for labels, group in groups for each in Verdict
    )
    yield _family(Metric("guardian_group_verdict", "1 for the group's verdict, 0 for the others."), verdicts)
    for prefix, totals in ("guardian_group_", groups), ("guardian_group_topic_", topics):
        for field, metric in READINGS.items():
            series = ((labels, getattr(total, field)) for labels, total in totals)
            yield _family(metric._replace(name=prefix + metric.name), series)
    for metric, topic_value in _TOPIC_METRICS.items():
        yield _family(metric, ((labels, topic_value(topic)) for labels, topic in topics))
    for field, metric in _PARTITION_METRICS.items() if any(each.partitions for each in readings) else ():
        yield metric.header
        for first in range(0, len(detailed), 250):
            yield "".join(
                f'{metric.name}{{{labels},partition="{partition.partition}"}} {value}\n'
                for labels, topic in detailed[first : first + 250]
                for partition in topic.partitions
                if (value := getattr(partition, field)) is not None
            )


def _family(metric: Metric, series: Iterable[tuple[str, float | None]]) -> str:
    """`series` holds labels and values."""
    lines = [
        f"{metric.name}{f'{{{labels}}}' if labels else ''} {round(value, 3)}\n"
        for labels, value in series
        if value is not None
    ]
    return metric.header + "".join(lines) if lines else ""


def _label(name: str, value: str, after: str = "") -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{after}{"," if after else ""}{name}="{escaped}"'


def _sum_committed(partitions: list[PartitionReading]) -> int | None:
    offsets = [partition.committed for partition in partitions if partition.committed is not None]
    return sum(offsets) if offsets else None
