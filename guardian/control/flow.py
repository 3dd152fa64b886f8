"""One group on one topic: its partitions' tracks, summed into the loads that the law acts on."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt

from guardian.control.track import PROBATION, STRAY, Track
from guardian.watch.sample import Commit, TopicSample

OUTLIER = 1.5  # Partitions that need this many times longer than the rest are also judged by themselves.
SURGE = 0.45  # An arrival rate counts once it has held for two spans of this length.
ACTIVE = 5.0  # A stall lasts only while records arrive, so that a tail of aborted ones is never taken for it.


@dataclass(frozen=True, slots=True)
class Load:
    """Some partitions, scaled up to a whole topic that is loaded as they are."""

    backlog: float
    capacity: float
    age: float
    partitions: tuple[int, ...] = ()  # Empty if it is all of them.
    leeway: float = 1.0  # Multiplies max_age.


class Flow:
    def __init__(self, max_age: float, now: float) -> None:
        self._max_age = max_age
        self._tracks: dict[int, Track] = {}
        self._topic_id: str | None = None
        self._totals: deque[tuple[float, int]] = deque([(now, 0)], maxlen=64)  # Records that have arrived.
        self._window = min(max(max_age / 6, 4.0), 30.0)
        self._spell: float | None = None  # Since when the group has had more work than it could do.
        self._spell_ends = self._moved = self._fed = self.now = now
        self.has_moved = False
        self.stalled = 0.0  # For how long records have come and none has left.

    def observe(self, topic: TopicSample, commits: Mapping[int, Commit], now: float) -> None:
        if topic.id and topic.id != self._topic_id:
            if self._topic_id:
                self._tracks.clear()
            self._topic_id = topic.id
        tracks, arrived, moved = {}, 0, []
        for partition, commit in commits.items():
            if log := topic.logs.get(partition):
                track = self._tracks.get(partition)
                if track and track.follows(log, commit):
                    track.observe(log, commit, now)
                    if track.moved == now:
                        moved.append(track)
                    arrived += track.arrived
                else:
                    track = Track(self._max_age, log, commit, now)
                tracks[partition] = track
        self._tracks = tracks
        self._totals.append((now, self._totals[-1][1] + arrived))
        if arrived:
            self._fed = now
        if moved:
            self._moved, self.has_moved = now, True
        if moved or not any(track.backlog > STRAY for track in tracks.values()):
            self.stalled = 0.0
        elif now - self._fed < ACTIVE:
            self.stalled += min(now - self.now, ACTIVE)
        self.now = now
        self._follow_spell([track for track in moved if track.queued])

    @property
    def silent(self) -> bool:
        """Records wait, and the whole group has missed its usual commits."""
        return self.stalled > 0 and self.stalled > max(track.patience for track in self._tracks.values())

    @property
    def backlog(self) -> int:
        return sum(track.backlog for track in self._tracks.values())

    @property
    def drain(self) -> float:
        return sum(
            track.sustained for track in self._tracks.values() if self.now - track.moved <= track.patience
        )

    @property
    def arrival(self) -> float:
        """Records a second. A single burst does not raise it."""
        rates = []
        until, after = self._totals[-1]
        for at, total in reversed(self._totals):
            if until - at >= SURGE:
                rates.append((after - total) / (until - at))
                if len(rates) == 2:
                    return min(rates)
                until, after = at, total
        return 0.0

    def whole(self, capacity: float) -> Load:
        """All but the stuck partitions, at a capacity known from earlier."""
        moving = [track for track in self._tracks.values() if not track.stuck]
        return Load(sum(self._backlog(track, track.drain) for track in moving), capacity, 0.0)

    def loads(self) -> list[Load]:
        """The partitions whose capacity shows and, apart, the worst of those. Stuck ones are left out."""
        tracks = {partition: track for partition, track in self._tracks.items() if track.behind}
        if self._spell is None or not tracks:
            return []
        window = max(self._window, min(track.cadence.seconds for track in tracks.values()))
        behind = {
            partition: (self._backlog(track, rate), rate)
            for partition, track in tracks.items()
            if (rate := track.rate(self._spell, window)) is not None
        }
        if not any(rate for _, rate in behind.values()):
            return []
        wait = sum(backlog for backlog, _ in behind.values()) / sum(rate for _, rate in behind.values())
        worst = {
            partition: (backlog, rate)
            for partition, (backlog, rate) in behind.items()
            if tracks[partition].streak >= PROBATION
            and backlog - 5 * sqrt(backlog) > OUTLIER * wait * rate  # By more than chance explains.
        }
        if any(self.now - track.passed_over < 2 * window for track in tracks.values()):
            worst = {}  # They take turns, so none has a speed of its own.
        loads = self._load(behind, 1.0), self._load(worst, OUTLIER)
        return [load for load in loads if load and load.capacity]

    def _follow_spell(self, late: list[Track]) -> None:
        now = self.now
        if late:
            if self._spell is None:
                self._spell = now - min(track.queued for track in late)
                for track in self._tracks.values():  # Until it shows which partitions share the trouble.
                    track.behind = max(track.behind, 2 * (not track.stuck))
            self._spell_ends = now + max(track.patience for track in late)
            for track in self._tracks.values():
                if track.moved < now:
                    track.pass_over(now)
        elif now > self._spell_ends:
            self._spell = None
            for track in self._tracks.values():
                track.behind = 0
                track.stuck |= track.waiting(now) > track.patience

    def _backlog(self, track: Track, rate: float) -> float:
        """Without what has presumably been finished since the last commit."""
        return max(track.backlog - rate * min(self.now - self._moved, track.cadence.seconds), 0.0)

    def _load(self, parts: Mapping[int, tuple[float, float]], leeway: float) -> Load | None:
        if not parts:
            return None
        scale, names = 1.0, tuple(sorted(parts)) if len(parts) < len(self._tracks) else ()
        if names:
            total = sum(track.inflow for track in self._tracks.values())
            inflow = sum(self._tracks[partition].inflow for partition in parts)
            if inflow < 1:
                return None  # Nothing is written to them, so no refusal would help them.
            scale = total / inflow
        return Load(
            scale * sum(backlog for backlog, _ in parts.values()),
            scale * sum(rate for _, rate in parts.values()),
            max(self._tracks[partition].age(self.now) for partition in parts),
            names,
            leeway,
        )
