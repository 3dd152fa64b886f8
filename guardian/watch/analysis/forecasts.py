"""What the readings add up to, and what will happen if today's rates hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from guardian.watch.analysis.backlog import Backlog
from guardian.watch.readings import GroupReading, PartitionReading, TopicReading, Totals

CATCH_UP_WITHIN = 600.0
_SAW_TOOTH = 6.0  # Seconds of traffic that a consumer which keeps up may have left to commit.


def add_up(total: Totals, parts: Sequence[PartitionReading] | Sequence[TopicReading]) -> None:
    """A total with unknown parts is that of the known ones, unless it would then suggest that all is well."""
    within = (p for part in parts if isinstance(part, TopicReading) for p in part.partitions)
    _add_up(total, parts, parts_whole=all(partition.lag is not None for partition in within))


def _add_up(
    total: Totals, parts: Sequence[PartitionReading] | Sequence[TopicReading], *, parts_whole: bool = True
) -> None:
    known = dated = lag = undated_lag = 0
    age, estimated = 0.0, False
    produce: float | None = 0.0
    drain: float | None = 0.0
    for part in parts:
        if (part_lag := part.lag) is None:
            continue
        known += 1
        lag += part_lag
        if (part_age := part.age) is None:
            undated_lag += part_lag
        else:
            dated += 1
            estimated = estimated or part.age_estimated
            if part_age > age:
                age = part_age
        if produce is not None:
            produce = None if part.produce_rate is None else produce + part.produce_rate
        if drain is not None:
            drain = None if part.drain_rate is None else drain + part.drain_rate
    whole = parts_whole and known == len(parts)
    if not known or not (lag or whole):
        return
    total.lag = lag
    if dated == len(parts) or (age and undated_lag <= lag / 2):
        total.age, total.age_estimated = age, estimated or dated < len(parts)
    total.produce_rate, total.drain_rate = (produce, drain) if whole else (produce or None, drain or None)
    if produce is not None and drain is not None and (whole or produce > drain):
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
    _add_up(group, group.topics, parts_whole=count == sum(len(topic.partitions) for topic in group.topics))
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


def forecast(group: GroupReading, backlogs: dict[str, Backlog], *, growing: bool, shrinking: bool) -> None:
    """Only a trend that the verdict believes is carried forward, so forecasts do not flicker with noise."""
    for topic in group.topics:
        backlog = backlogs.get(topic.topic)
        if backlog and topic.lag and (topic.max_age or backlog.retention):
            _deadlines(topic, backlog, growing)
        if [part for part in topic.partitions if part.lost > 1]:
            topic.time_to_loss = 0.0
        topic.time_to_drain = 0.0 if topic.lag == 0 else until_drained(group, [topic]) if shrinking else None
    group.time_to_drain = 0.0 if group.lag == 0 else until_drained(group, group.topics) if shrinking else None
    gather(group)


def _deadlines(topic: TopicReading, backlog: Backlog, growing: bool) -> None:
    oldest = longest = topic.partitions[0]
    age, lag = -1.0, 0
    for part in topic.partitions:
        if part.lag:
            if part.lag > lag:
                longest, lag = part, part.lag
            if part.age is not None and part.age > age:
                oldest, age = part, part.age
    if topic.max_age:
        topic.time_to_max_age = _soonest(_until(topic.max_age, part, growing) for part in (oldest, longest))
    if backlog.retention:
        by_time = _until(backlog.retention.seconds, oldest, growing)
        topic.time_to_loss = _soonest((by_time, _until_full(backlog, longest))) if growing else by_time


def gather(group: GroupReading) -> None:
    """A group's limit and deadlines are the tightest of its topics'."""
    group.max_age = _soonest(topic.max_age for topic in group.topics)
    group.time_to_max_age = _soonest(topic.time_to_max_age for topic in group.topics)
    group.time_to_loss = _soonest(topic.time_to_loss for topic in group.topics)


def until_drained(group: GroupReading, topics: list[TopicReading]) -> float | None:
    """A member drains only its own partitions, so the slowest of those with a real backlog decides."""
    owners = group.owners()
    shares: defaultdict[str | None, list[PartitionReading]] = defaultdict(list)
    for topic in topics:
        for part in topic.partitions:
            if part.stalled_for:
                return None
            shares[owners.get((topic.topic, part.partition))].append(part)
    totals = [Totals() for _ in shares]
    for total, parts in zip(totals, shares.values(), strict=True):
        _add_up(total, parts)
    largest = max((total.lag or 0 for total in totals), default=0)
    times = []
    for total in totals:
        lag = total.lag or 0
        if lag == largest or lag > max(largest / 20, (total.produce_rate or 0) * _SAW_TOOTH):
            if not total.growth or total.growth > 0:
                return None
            times.append(lag / -total.growth)
    return max(times, default=None)


def _until(limit: float | None, part: PartitionReading, growing: bool) -> float | None:
    if limit is None or part.age is None or not part.lag:
        return None
    if part.produce_rate is None or part.drain_rate is None:
        return 0.0 if part.age >= limit else None
    produce = part.produce_rate if growing else 0.0
    return time_to_age(limit, part.lag, part.age, produce, part.drain_rate)


def _until_full(backlog: Backlog, part: PartitionReading) -> float | None:
    """When retention.bytes of newer records will follow the oldest unread one, so that it may be deleted."""
    retention = backlog.retention
    if retention is None or retention.bytes is None or not part.growth or part.growth < 0:
        return None
    log = backlog.topic.logs[part.partition]
    # A log holds at most its limit and one segment. Where its true size is not known, that bounds the size of
    # a record from above, and so corrects for compression once the log has filled.
    room = (log.end - log.start) * retention.bytes / (retention.bytes + retention.segment_bytes)
    if size := backlog.record_sizes.get(part.partition):
        room = retention.bytes / size
    elif backlog.record_size:
        room = max(room, retention.bytes / backlog.record_size)
    elif not log.start:
        return None
    return max(0.0, (room - (part.lag or 0)) / part.growth)


def _soonest(times: Iterable[float | None]) -> float | None:
    known = [time for time in times if time is not None]
    return min(known) if known else None
