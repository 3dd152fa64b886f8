"""Spends a sample's time budget on learning the ages that matter most."""

import math
import time
from collections.abc import Iterable

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.settings import Settings
from guardian.watch import formatting
from guardian.watch.analysis.backlog import CLOCK_TOLERANCE, Backlog
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampling.logs import leaders
from guardian.watch.sampling.timestamps import HeadReader, Place
from guardian.watch.scope import Scope

WORST = 20  # So many of the worst groups are read even past the budget, as named and protected ones are.
# The samples date a younger record well, and fetching one for each healthy group would be dear.
_FRESH = 30.0
_RETRY_REFUSED_AFTER = 60.0
_LADDER = [2.0**step for step in range(23)]  # From a second to seven weeks.


class Ages:
    def __init__(self, kafka: Settings, admin: Admin, scope: Scope, budget: float) -> None:
        self._reader = HeadReader(kafka)
        self._admin = admin
        self._scope = scope
        self._budget = budget
        self._retried_at = -math.inf

    def learn(self, sample: Sample, tracker: Tracker) -> None:
        started = time.monotonic()
        if started - self._retried_at > _RETRY_REFUSED_AFTER:
            self._retried_at = started
            self._reader.refused.clear()
        backlogs = tracker.backlogs
        groups = tracker.by_urgency(sample)
        first = sum(map(self._scope.favours, groups)) + WORST
        patience = max(self._budget, self._admin.timeout)
        self._read(_unread(sample, backlogs, groups[:first]), backlogs, started + patience)
        if time.monotonic() < started + self._budget:
            rest = _worth_reading(_unread(sample, backlogs, groups[first:]), backlogs, sample.at)
            self._read(rest, backlogs, started + self._budget)

        if refused := sorted(self._reader.refused.keys() & backlogs.keys()):
            for topic in refused:
                if time.monotonic() < started + self._admin.timeout:
                    self._backdate(topic, backlogs[topic], sample)
            message = (
                f"ages on {formatting.listing(refused)} are estimates: exact ones take Read on the topic"
            )
            sample.problems.append(Problem(message, minor=True))

    def close(self) -> None:
        self._reader.close()

    def _read(self, places: list[Place], backlogs: dict[str, Backlog], deadline: float) -> None:
        for (topic, partition, offset), head in self._reader.read(places, deadline):
            backlogs[topic].learn(partition, offset, head)

    def _backdate(self, topic: str, backlog: Backlog, sample: Sample) -> None:
        """Ask once where the log ended at a ladder of past times, which takes no right to read."""
        logs = {n: log for n, log in backlog.topic.logs.items() if not backlog.arrivals[n].backdated}
        points: dict[int, list[tuple[float, int]]] = {number: [] for number in logs}
        asked = leaders(self._admin, {topic: backlog.topic})
        for age in _LADDER:
            try:
                answers = asked.offsets([(topic, n) for n in points], int((sample.wall - age) * 1000))
            except RequestError:
                return
            for (_, number), found in answers.items():
                if isinstance(found, RequestError):
                    del points[number]  # It is asked again at the next sample.
                elif found.offset < 0:  # Nothing is that recent.
                    points[number].append((sample.at - age, logs[number].stable))
                elif (ago := sample.wall - found.timestamp / 1000) > -CLOCK_TOLERANCE:
                    points[number] += [(sample.at - age, found.offset), (sample.at - ago, found.offset)]
        for number, found_points in points.items():
            backlog.arrivals[number].backdate(found_points)


def _unread(sample: Sample, backlogs: dict[str, Backlog], groups: Iterable[str]) -> list[Place]:
    places = {
        (topic, partition, offset): None
        for group in groups
        for topic, commits in sample.groups[group].commits.items()
        if topic in backlogs
        for partition, offset in backlogs[topic].unread(commits)
    }
    return list(places)


def _worth_reading(places: list[Place], backlogs: dict[str, Backlog], now: float) -> list[Place]:
    """A lag of one comes first: it is often a transaction's marker, and one read settles that for good."""
    single, older = [], []
    for place in places:
        topic, partition, offset = place
        arrived = backlogs[topic].arrivals[partition].interpolate(offset)
        if offset + 1 == backlogs[topic].topic.logs[partition].stable:
            single.append(place)
        elif arrived is None or now - arrived > _FRESH:
            older.append(place)
    return single + older
