"""How a group moves through one partition.

A committed offset is current only at the moment of its commit; in between, lag climbs as a saw-tooth. So
rates are taken between *marks*: samples at which the partition's consumer had just committed, or had nothing
left to read. All partitions of one consumer are marked together, because many consumers work through their
partitions by turns, and rates over different spans would not add up.
"""

from guardian.watch.readings import PartitionReading

_FORGETTING = 0.9  # What is left of a long wait after each shorter one.


def caught_up(reading: PartitionReading) -> bool:
    return reading.lag == reading.held


def maybe_marker(reading: PartitionReading) -> bool:
    """One offset is left and could not be read, so it may be a transaction's marker and no record."""
    return reading.lag == 1 and (reading.age is None or reading.age_estimated)


def _position(reading: PartitionReading) -> int:
    if caught_up(reading):
        return (reading.end or 0) - reading.held
    return (reading.committed or 0) + reading.finished


class Progress:
    __slots__ = ("between_marks", "between_moves", "committed", "marks", "moved_at", "moves", "position")

    def __init__(self, now: float, reading: PartitionReading) -> None:
        self.marks: list[tuple[float, int, int]] = []  # Time, position and end; a few that span the window.
        self.between_marks = self.between_moves = 0.0  # The longest recent waits.
        self.moves = 0
        self.restart(now, reading, marked=caught_up(reading))

    def restart(self, now: float, reading: PartitionReading, *, marked: bool) -> None:
        self.committed = reading.committed or 0
        self.position = _position(reading)
        self.moved_at = now
        self.marks = [(now, self.position, reading.end or 0)] if marked else []

    def step(self, reading: PartitionReading) -> int:
        """How far the group has come since the last sample; negative if it was set back."""
        committed = reading.committed or 0
        if committed < self.committed:
            return committed - self.committed
        if committed == self.committed and not reading.finished:
            return 0
        return max(0, committed + reading.finished - self.position)

    def observe(
        self, now: float, reading: PartitionReading, moved: bool, marked: bool, window: float
    ) -> None:
        """`moved`: this partition advanced. `marked`: some partition of its consumer did."""
        self.committed = reading.committed or 0
        # Commit metadata may forget finished records, but they stay finished.
        self.position = max(self.position, _position(reading))
        if moved:
            # A stall teaches only so much, or a consumer in a crash loop would pass for a slow committer.
            wait = min(now - self.moved_at, self.patience(window))
            self.between_moves = max(wait, self.between_moves * _FORGETTING)
            self.moves += 1
        if moved or caught_up(reading):
            self.moved_at = now
        elif not marked:
            return
        marks = self.marks
        if marks and marks[-1][0] == now:  # It was first seen in this very sample.
            return
        if marks and marked:
            self.between_marks = max(now - marks[-1][0], self.between_marks * _FORGETTING)
        if len(marks) >= 2 and marks[-1][0] - marks[-2][0] < window / 4:
            marks.pop()
        marks.append((now, self.position, reading.end or 0))
        while len(marks) > 2 and now - marks[1][0] >= window * 0.8:
            del marks[0]

    def rates(self, now: float, end: int, interval: float) -> tuple[float, float, float] | None:
        """The produce rate, the drain rate, and the seconds that they were measured over."""
        if len(self.marks) < 2:
            return None
        (since, first_position, first_end), last = self.marks[0], self.marks[-1]
        if self.moves >= 2 and self.overdue(now, interval):
            last = now, self.position, end  # The silence counts as no progress.
        span = last[0] - since
        return (last[2] - first_end) / span, (last[1] - first_position) / span, span

    def overdue(self, now: float, interval: float) -> bool:
        """Whether another mark should have come by now."""
        return now - self.marks[-1][0] > 2 * (self.between_marks + interval) + 1

    @property
    def trough(self) -> int:
        """The lag at the last mark: the bottom of the saw-tooth."""
        return self.marks[-1][2] - self.marks[-1][1] if self.marks else 0

    def patience(self, window: float) -> float:
        """How long records may wait with no progress before that is more than a slow commit."""
        return max(8.0, 0.9 * window, min(3 * self.between_moves, 900.0))
