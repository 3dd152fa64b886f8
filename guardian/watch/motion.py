"""How a group moves from sample to sample: rates, stalls, and the resets that break its history."""

from dataclasses import dataclass

from guardian.watch.backlog import Backlog
from guardian.watch.progress import Progress, caught_up, maybe_marker
from guardian.watch.readings import GroupReading, PartitionReading

_LONGEST_COMMIT_INTERVAL = 75.0  # For a group that has not yet shown its own. Connect's is a minute.
_LEAP = 20  # A step this many times the drain rate is a seek and not work.
_JITTER = 0.25
_IN_HAND = 2.0  # Seconds of traffic that a consumer may have in hand and still count as up to date.
_FEW = 5


@dataclass(slots=True)
class Trend:
    """What the verdict needs beyond the reading. Partitions that wait for a transaction are left out."""

    watched: float = 0.0
    growth: float | None = None
    noise: float = 0.0  # The growth that the timing of samples and commits alone could produce.
    trough: int = 0  # The lag at the last commits.
    since_commit: float = 0.0  # How much of the age may be the saw-tooth.
    behind: bool = False  # More is waiting than a consumer that keeps up would leave.
    unattended: bool = False  # No members, and nobody commits from outside the group either.
    rewound: int = 0  # Records that the offsets went back by, in this sample.


@dataclass(slots=True)
class _Lane:
    topic: str
    reading: PartitionReading
    progress: Progress
    owner: str | None
    step: int
    max_age: float | None


class Motion:
    def __init__(self, window: float) -> None:
        self._window = window
        self._progress: dict[str, dict[int, Progress]] = {}
        self._last: GroupReading | None = None
        self._since = self._last_at = self._moved_at = 0.0
        self._moves_without_members = 0
        self._trend = Trend()

    def forget(self, topic: str) -> None:
        self._progress[topic] = {}

    def observe(self, now: float, group: GroupReading, backlogs: dict[str, Backlog]) -> Trend:
        """Fill in the rates and stalls of the group's partitions."""
        last, self._last = self._last, group
        if last is None:
            self._since = self._last_at = self._moved_at = now
            self._trend = Trend(unattended=group.members == [])
            return self._trend
        lanes = self._lanes(now, group, last)
        trend = Trend(now - self._since, rewound=-sum(lane.step for lane in lanes if lane.step < 0))
        step = sum(lane.step for lane in lanes if lane.step > 0)

        if group.members:
            self._moves_without_members = 0
        elif step and last.members == []:  # Once is a reset; twice is a consumer that assigns by itself.
            self._moves_without_members += 1
        restart = trend.rewound or (step and self._leapt(now, step, last))
        committing = {lane.owner for lane in lanes if lane.step > 0}
        for lane in lanes:
            marked = lane.owner in committing
            lane.progress.observe(now, lane.reading, lane.step > 0, marked, self._window)
            if restart:
                lane.progress.restart(now, lane.reading, marked=marked or caught_up(lane.reading))
        if step:
            self._moved_at = now

        if group.members == []:
            patience = max((lane.progress.patience(self._window) for lane in lanes), default=0)
            trend.unattended = self._moves_without_members < 2 or now - self._moved_at > patience
        if not trend.unattended:
            self._find_stalls(now, lanes)
        self._fill_rates(now, lanes, backlogs, trend)
        self._last_at, self._trend = now, trend
        return trend

    def _lanes(self, now: float, group: GroupReading, last: GroupReading) -> list[_Lane]:
        # Progress is first made at the second sample, so that a single report costs nothing here.
        for topic in last.topics:
            if topic.topic not in self._progress:
                self._progress[topic.topic] = {
                    p.partition: Progress(self._last_at, p) for p in topic.partitions if _measurable(p)
                }
        owners = group.owners()
        lanes = []
        known, self._progress = self._progress, {}
        for topic in group.topics:
            name = topic.topic
            partitions = self._progress[name] = known.get(name, {})
            for reading in filter(_measurable, topic.partitions):
                progress = partitions.get(reading.partition)
                if progress is None:
                    progress = partitions[reading.partition] = Progress(now, reading)
                owner = owners.get((name, reading.partition)) if owners else None
                lanes.append(_Lane(name, reading, progress, owner, progress.step(reading), topic.max_age))
        return lanes

    def _leapt(self, now: float, step: int, last: GroupReading) -> bool:
        """Whether this step has nothing to do with the rates so far: a reset, or the end of a standstill."""
        if self._trend.unattended or (last.drain_rate == 0 and now - self._moved_at > 8 and last.lag):
            return True
        if last.drain_rate is None:
            return False
        return min(step, self._trend.trough) > max(100, _LEAP * last.drain_rate * (now - self._moved_at))

    def _find_stalls(self, now: float, lanes: list[_Lane]) -> None:
        silent = []
        for lane in lanes:
            reading, progress = lane.reading, lane.progress
            silence = now - progress.moved_at
            if silence < 8 or silence < progress.patience(self._window):
                continue
            if maybe_marker(reading):
                continue
            allowed = min(_LONGEST_COMMIT_INTERVAL, lane.max_age or _LONGEST_COMMIT_INTERVAL)
            passed_over = progress.marks and progress.marks[-1][0] - progress.moved_at > silence / 2
            if progress.moves >= 2 or passed_over or max(silence, reading.age or 0) >= allowed:
                silent.append(lane)
        if not silent:
            return
        # A consumer with a backlog may serve its partitions by turns: few move at a time, and those are busy.
        busy = [
            lane.owner
            for lane in lanes
            if lane.progress.marks
            and lane.progress.moved_at == lane.progress.marks[-1][0]
            and now - lane.progress.moved_at < lane.progress.patience(self._window)
            and self._behind(now, lane.progress, lane.reading)
        ]
        by_turns = set(busy) if len(busy) < 2 * len(silent) else set()
        for lane in silent:
            silence = now - lane.progress.moved_at
            if lane.owner not in by_turns or silence > 5 * lane.progress.patience(self._window):
                lane.reading.stalled_for = silence

    def _behind(self, now: float, progress: Progress, reading: PartitionReading) -> bool:
        interval = now - self._last_at
        rates = progress.rates(now, reading.end or 0, interval)
        return progress.trough > (rates[0] if rates else 0) * (interval + _IN_HAND) + _FEW

    def _fill_rates(self, now: float, lanes: list[_Lane], backlogs: dict[str, Backlog], trend: Trend) -> None:
        interval = now - self._last_at
        growth = produced = 0.0
        known = True
        for lane in lanes:
            reading, progress = lane.reading, lane.progress
            standing = trend.unattended or reading.stalled_for is not None
            rates = None if standing else progress.rates(now, reading.end or 0, interval)
            if rates:
                produce, drain, span = rates
            else:
                recent = reading.produce_rate = backlogs[lane.topic].produce_rates[reading.partition]
                if recent is None or not (standing or maybe_marker(reading)):
                    known = known and caught_up(reading)
                    continue
                produce, drain, span = recent, 0.0, self._window
            reading.produce_rate, reading.drain_rate, reading.growth = produce, drain, produce - drain
            if not (reading.held and caught_up(reading)):
                growth += produce - drain
                produced += produce
                trend.noise += produce * (interval + _JITTER) / span
                if not rates or progress.overdue(now, interval):
                    trend.trough += reading.lag or 0
                else:
                    trend.trough += progress.trough
                    trend.since_commit = max(trend.since_commit, now - progress.marks[-1][0])
        trend.noise += _FEW / max(min(self._window, trend.watched), interval, 1e-3)
        trend.behind = trend.trough > produced * (interval + _IN_HAND) + _FEW
        trend.growth = growth if known else None


def _measurable(reading: PartitionReading) -> bool:
    return reading.lag is not None
