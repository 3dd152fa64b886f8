"""Reads record timestamps for exact ages, the most urgent groups first, within a time budget."""

import math
import time
from collections.abc import Iterable

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.settings import Settings
from guardian.watch import formatting
from guardian.watch.analysis.topic_state import CLOCK_TOLERANCE, TopicState, TopicStates
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampling.timestamps import FirstRecordReader, LogPosition
from guardian.watch.sampling.topics import leaders
from guardian.watch.scope import Scope

# This many of the worst groups are read even past the budget, like named and protected ones.
WORST_GROUPS = 20
# The samples give a good age for a younger record, and a fetch for each healthy group would be expensive.
_RECENT = 30.0
_RETRY_REFUSED_AFTER = 60.0
_LOOKUP_AGES = [2.0**step for step in range(23)]  # From a second to seven weeks.


class AgeSampler:
    def __init__(self, kafka: Settings, admin: Admin, scope: Scope, budget: float) -> None:
        self._reader = FirstRecordReader(kafka)
        self._admin = admin
        self._scope = scope
        self._budget = budget
        self._retried_at = -math.inf

    def update(self, sample: Sample, tracker: Tracker) -> None:
        started = time.monotonic()
        if started - self._retried_at > _RETRY_REFUSED_AFTER:
            self._retried_at = started
            self._reader.refused.clear()
        topic_states = tracker.topic_states
        groups = tracker.by_urgency(sample)
        urgent = sum(map(self._scope.is_priority, groups)) + WORST_GROUPS
        timeout = max(self._budget, self._admin.timeout)
        self._read(_unread(sample, topic_states, groups[:urgent]), topic_states, started + timeout)
        if time.monotonic() < started + self._budget:
            rest = _worth_reading(_unread(sample, topic_states, groups[urgent:]), topic_states, sample.at)
            self._read(rest, topic_states, started + self._budget)

        if refused := sorted(self._reader.refused & topic_states.keys()):
            for topic in refused:
                if time.monotonic() < started + self._admin.timeout:
                    self._backdate(topic, topic_states[topic], sample)
            names = formatting.listing(refused)
            message = f"ages on {names} are estimates: exact ones take Read on the topic"
            sample.problems.append(Problem(message, minor=True))

    def close(self) -> None:
        self._reader.close()

    def _read(self, positions: list[LogPosition], topic_states: TopicStates, deadline: float) -> None:
        for (topic, partition, offset), record in self._reader.read(positions, deadline):
            topic_states[topic].add_first_record(partition, offset, record)

    def _backdate(self, topic: str, topic_state: TopicState, sample: Sample) -> None:
        """Look up once where the log ended at several past times. That needs no Read ACL."""
        logs = {n: log for n, log in topic_state.topic.logs.items() if not topic_state.arrivals[n].backdated}
        points: dict[int, list[tuple[float, int]]] = {number: [] for number in logs}
        brokers = leaders(self._admin, {topic: topic_state.topic})
        for age in _LOOKUP_AGES:
            try:
                responses = brokers.offsets([(topic, n) for n in points], int((sample.wall - age) * 1000))
            except RequestError:
                return
            for (_, number), found in responses.items():
                if isinstance(found, RequestError):
                    del points[number]  # It is asked again at the next sample.
                elif found.offset < 0:  # Nothing is that recent.
                    points[number].append((sample.at - age, logs[number].stable))
                elif (ago := sample.wall - found.timestamp / 1000) > -CLOCK_TOLERANCE:
                    points[number] += [(sample.at - age, found.offset), (sample.at - ago, found.offset)]
        for number, found_points in points.items():
            topic_state.arrivals[number].backdate(found_points)


def _unread(sample: Sample, topic_states: TopicStates, groups: Iterable[str]) -> list[LogPosition]:
    positions = {
        (topic, partition, offset): None
        for group in groups
        for topic, commits in sample.groups[group].commits.items()
        if topic in topic_states
        for partition, offset in topic_states[topic].unread(commits)
    }
    return list(positions)


def _worth_reading(positions: list[LogPosition], topic_states: TopicStates, now: float) -> list[LogPosition]:
    """Skip recent records. A lag of one comes first: it is often a transaction marker, which one read shows."""
    lag_of_one, older = [], []
    for position in positions:
        topic, partition, offset = position
        arrived = topic_states[topic].arrivals[partition].interpolate(offset)
        if offset + 1 == topic_states[topic].topic.logs[partition].stable:
            lag_of_one.append(position)
        elif arrived is None or now - arrived > _RECENT:
            older.append(position)
    return lag_of_one + older
