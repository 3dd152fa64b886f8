"""Totals of readings, and forecasts that assume that the current rates hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from guardian.watch.analysis.topic_state import TopicState, TopicStates
from guardian.watch.readings import GroupReading, PartitionReading, TopicReading, Totals

CATCH_UP_WITHIN = 600.0
_UNCOMMITTED_SECONDS = 6.0  # Seconds of traffic that a consumer which keeps up may have left to commit.
_Parts = Sequence[PartitionReading] | Sequence[TopicReading]


def add_up(total: Totals, parts: _Parts) -> None:
    """A total with unknown parts is that of the known ones, unless it would then suggest that all is well."""
    within = (p for part in parts if isinstance(part, TopicReading) for p in part.partitions)
    _add_up(total, parts, parts_complete=all(partition.lag is not None for partition in within))


def _add_up(total: Totals, parts: _Parts, *, parts_complete: bool = True) -> None:
    known = with_age = lag = lag_without_age = 0
    age, estimated = 0.0, False
    produce: float | None = 0.0
    drain: float | None = 0.0
    for part in parts:
        if (part_lag := part.lag) is None:
            continue
        known += 1
        lag += part_lag
        if (part_age := part.age) is None:
            lag_without_age += part_lag
        else:
            with_age += 1
            estimated = estimated or part.age_estimated
            if part_age > age:
                age = part_age
        if produce is not None:
            produce = None if part.produce_rate is None else produce + part.produce_rate
        if drain is not None:
            drain = None if part.drain_rate is None else drain + part.drain_rate
    complete = parts_complete and known == len(parts)
    if not known or not (lag or complete):
        return
    total.lag = lag
    if with_age == len(parts) or (age and lag_without_age <= lag / 2):
        total.age, total.age_estimated = age, estimated or with_age < len(parts)
    total.produce_rate, total.drain_rate = (produce, drain) if complete else (produce or None, drain or None)
    if produce is not None and drain is not None and (complete or produce > drain):
        total.growth = produce - drain
        if drain:
            total.capacity_needed = (produce + lag / CATCH_UP_WITHIN) / drain


def add_up_group(group: GroupReading) -> None:
    """Fill in the totals and skews of the group and its topics."""
    largest = count = 0
    for topic in group.topics:
        _add_up(topic, topic.partitions)
        lags = [part.lag for part in topic.partitions if part.lag is not None]
        count += len(lags)
        if topic.lag:
            topic.skew = (most := max(lags)) * len(lags) / topic.lag
            largest = max(largest, most)
    _add_up(group, group.topics, parts_complete=count == sum(len(topic.partitions) for topic in group.topics))
    group.skew = largest * count / group.lag if group.lag else None


def skew(lags: Sequence[int | None]) -> float | None:
    known = [lag for lag in lags if lag is not None]
    return max(known) * len(known) / sum(known) if any(known) else None


def time_to_age(limit: float, lag: int, age: float, produce: float, drain: float) -> float | None:
    """When the oldest unread record will be `limit` seconds old."""
    if age >= limit:
        return 0.0
    if drain * limit < lag:  # It is one of the records now waiting, taken as evenly spread over `age`.
        return (limit - age) / (1 - drain * age / lag)
    if produce > drain:  # It is yet to be written.
        return max(limit, (produce * limit - lag) / (produce - drain))
    return None


def forecast(group: GroupReading, topic_states: TopicStates, *, growing: bool, shrinking: bool) -> None:
    """Fill in the forecasts. They use only a trend that the verdict accepts, so they do not flicker with noise."""
    for topic in group.topics:
        topic_state = topic_states.get(topic.topic)
        if topic_state and topic.lag and (topic.max_age or topic_state.retention):
            _set_topic_deadlines(topic, topic_state, growing)
        if [part for part in topic.partitions if part.lost > 1]:
            topic.time_to_loss = 0.0
        topic.time_to_drain = 0.0 if topic.lag == 0 else _time_to_drain(group, [topic]) if shrinking else None
    group.time_to_drain = (
        0.0 if group.lag == 0 else _time_to_drain(group, group.topics) if shrinking else None
    )
    set_group_deadlines(group)


def _set_topic_deadlines(topic: TopicReading, topic_state: TopicState, growing: bool) -> None:
    """Forecast from two partitions: the one with the oldest record, and the one with the most lag."""
    oldest = most_lagging = topic.partitions[0]
    age, lag = -1.0, 0
    for part in topic.partitions:
        if part.lag:
            if part.lag > lag:
                most_lagging, lag = part, part.lag
            if part.age is not None and part.age > age:
                oldest, age = part, part.age
    if topic.max_age:
        times = (_time_to_limit(topic.max_age, part, growing) for part in (oldest, most_lagging))
        topic.time_to_max_age = _soonest(times)
    if topic_state.retention:
        by_time = _time_to_limit(topic_state.retention.seconds, oldest, growing)
        by_size = _time_to_size_limit(topic_state, most_lagging) if growing else None
        topic.time_to_loss = _soonest((by_time, by_size))


def set_group_deadlines(group: GroupReading) -> None:
    """A group's limit and deadlines are the tightest of its topics'."""
    group.max_age = _soonest(topic.max_age for topic in group.topics)
    group.time_to_max_age = _soonest(topic.time_to_max_age for topic in group.topics)
    group.time_to_loss = _soonest(topic.time_to_loss for topic in group.topics)


def _time_to_drain(group: GroupReading, topics: list[TopicReading]) -> float | None:
    """Each member drains only its own partitions, so the slowest member with a real backlog decides."""
    owners = group.owners()
    by_member: defaultdict[str | None, list[PartitionReading]] = defaultdict(list)
    for topic in topics:
        for part in topic.partitions:
            if part.stalled_for:
                return None
            by_member[owners.get((topic.topic, part.partition))].append(part)
    totals = [Totals() for _ in by_member]
    for total, parts in zip(totals, by_member.values(), strict=True):
        _add_up(total, parts)
    largest = max((total.lag or 0 for total in totals), default=0)
    times = []
    for total in totals:
        lag = total.lag or 0
        if lag == largest or lag > max(largest / 20, (total.produce_rate or 0) * _UNCOMMITTED_SECONDS):
            if not total.growth or total.growth > 0:
                return None
            times.append(lag / -total.growth)
    return max(times, default=None)


def _time_to_limit(limit: float | None, part: PartitionReading, growing: bool) -> float | None:
    if limit is None or part.age is None or not part.lag:
        return None
    if part.produce_rate is None or part.drain_rate is None:
        return 0.0 if part.age >= limit else None
    produce = part.produce_rate if growing else 0.0
    return time_to_age(limit, part.lag, part.age, produce, part.drain_rate)


def _time_to_size_limit(topic_state: TopicState, part: PartitionReading) -> float | None:
    """When retention.bytes of newer records will follow the oldest unread one, so that it may be deleted."""
    retention = topic_state.retention
    if retention is None or retention.bytes is None or not part.growth or part.growth < 0:
        return None
    log = topic_state.topic.logs[part.partition]
    # A log holds at most its limit and one segment. Where its true size is not known, that bounds the size of
    # a record from above, and so corrects for compression once the log has filled.
    room = (log.end - log.start) * retention.bytes / (retention.bytes + retention.segment_bytes)
    if size := topic_state.record_sizes.get(part.partition):
        room = retention.bytes / size
    elif topic_state.record_size:
        room = max(room, retention.bytes / topic_state.record_size)
    elif not log.start:
        return None
    return max(0.0, (room - (part.lag or 0)) / part.growth)


def _soonest(times: Iterable[float | None]) -> float | None:
    return min((time for time in times if time is not None), default=None)
