"""The state that `GroupProgress` keeps for each member and partition. progress.py explains the terms."""

import math
from array import array
from collections.abc import Sequence

from guardian.watch.readings import PartitionReading

MAX_COMMIT_INTERVAL = 60.0  # The longest that is expected of a consumer. It is assumed until one is measured.
# How long records may wait for a consumer whose commit interval is not yet known.
INITIAL_STALL_TIMEOUT = 75.0
# After a commit, a consumer that keeps up may lag by this many seconds of traffic plus this many records.
NORMAL_LAG_SECONDS = 2.0
NORMAL_LAG_RECORDS = 5
_WAIT_DECAY = 0.9  # Multiplies the remembered waits at each commit.


class Committer:
    """The commit timing of a member, or of the whole group where the partitions' owners are unknown or shared."""

    __slots__ = ("_gaps", "committed_at", "interval", "interval_known", "takes_turns_until")

    def __init__(self) -> None:
        self.committed_at = -math.inf
        self.interval: float | None = None  # Between its commits.
        self.interval_known = False  # More than one interval was seen.
        self.takes_turns_until = -math.inf  # Until then, it counts as taking its partitions in turn.
        self._gaps: list[float] = []

    def inherit(self, previous: "Committer") -> None:
        """Assume the interval of a partition's previous owner, as after a deploy."""
        self._gaps, self.interval = previous._gaps, previous.interval
        self.interval_known = previous.interval_known

    def add(self, gap: float) -> None:
        """Use the second-longest of the last five gaps, so that one restart is ignored."""
        gaps = self._gaps = [*self._gaps[-4:], min(gap, MAX_COMMIT_INTERVAL)]
        self.interval = sorted(gaps)[-2 if len(gaps) > 2 else -1]
        self.interval_known = len(gaps) > 1


class PartitionProgress:
    __slots__ = (
        "age",
        "checkpoints",
        "committed",
        "committer",
        "last_advance",
        "longest_wait",
        "lost",
        "moved_at",
        "next_checkpoint",
        "position",
        "seen_at",
        "stalled",
        "usual_wait",
        "waiting_since",
    )

    def __init__(self, now: float, reading: PartitionReading, committer: Committer) -> None:
        self.committer = committer
        self.committed = reading.committed or 0
        self.position = self.committed + reading.finished
        self.seen_at, self.age, self.lost = now, reading.age, reading.lost
        self.moved_at, self.last_advance = -math.inf, 0  # When its last commit was, and of how many records.
        self.waiting_since = now  # When it last moved, had nothing to read, or was waiting for its turn.
        self.stalled = False
        # The two longest recent waits for a commit. A partition may move less often than its member commits.
        self.longest_wait = self.usual_wait = 0.0
        # Three numbers for each checkpoint, oldest first: time, position and log end. So [-3] is the last time.
        self.checkpoints = array("d")
        self.next_checkpoint = now  # Until then, each new checkpoint replaces the last.

    def add_wait(self, wait: float) -> None:
        """Keep the longest wait and, as `usual_wait`, the second-longest. Both decay."""
        longest, usual = self.longest_wait * _WAIT_DECAY, self.usual_wait * _WAIT_DECAY
        if wait > longest:
            wait, longest = longest, wait
        self.longest_wait, self.usual_wait = longest, wait if wait > usual else usual

    def reset_rates(self) -> None:
        del self.checkpoints[:]

    def history(self) -> tuple[Sequence[float], Sequence[float]]:
        """The times and positions of the checkpoints."""
        return self.checkpoints[::3], self.checkpoints[1::3]

    def missed_commit(self, now: float) -> bool:
        """Whether this sample shows that it has not moved, although its commit was due."""
        return self.moved_at < now and now in self.checkpoints[-3:-2]

    def was_busy(self, now: float, reading: PartitionReading, sample_gap: float) -> bool:
        """Whether its commit left more, or covered more, than that of a consumer which keeps up."""
        points, produce = self.checkpoints, reading.produce_rate or 0.0
        if points and points[0] < now:
            produce = ((reading.end or 0) - points[2]) / (now - points[0])
        backlog = self.last_advance - produce * (self.committer.interval or MAX_COMMIT_INTERVAL)
        normal_lag = produce * (sample_gap + NORMAL_LAG_SECONDS) + NORMAL_LAG_RECORDS
        return max((reading.lag or 0) - reading.held, backlog) > normal_lag


def is_old(reading: PartitionReading, max_age: float | None) -> bool:
    """Whether its oldest record is past max_age, or older than rare commits alone would explain."""
    return (reading.age or 0) >= min(INITIAL_STALL_TIMEOUT, max_age or INITIAL_STALL_TIMEOUT)


def has_work(reading: PartitionReading) -> bool:
    """Whether records can be read. A last offset that we have not read may be a transaction's marker."""
    readable = (reading.lag or 0) - reading.held
    return readable > 1 or (readable == 1 and reading.age is not None and not reading.age_estimated)
