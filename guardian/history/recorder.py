"""One cluster's side of the history: it takes the samples in, and answers for them."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from guardian.clock import Clock
from guardian.history import events, measures
from guardian.history.budget_changes import BudgetChanges
from guardian.history.charts import Charts
from guardian.history.clusters import Identity
from guardian.history.database import Batch
from guardian.history.events import Event, Selection
from guardian.history.group_changes import GroupChanges
from guardian.history.measures import Frame
from guardian.history.restart import KINDS, Restart
from guardian.history.storage import Storage
from guardian.watch.readings import Report
from guardian.watch.sample import Sample

log = logging.getLogger("guardian.history")

ThrottleState = Callable[[], dict[str, Any]]

_MAX_WAITING = 60  # Samples, while the disk hangs.
_LATE = 20.0  # A sample that comes this long after it was due follows a gap, as when the machine slept.
_THROTTLE_INTERVAL = 1.0


class Recorder:
    """The sampling thread calls `add` and `interrupt`. They do no I/O, never wait and never raise."""

    def __init__(
        self,
        storage: Storage,
        identity: Identity,
        throttle: ThrottleState | None,
        wake: Callable[[], None],
        clock: Clock,
    ) -> None:
        self.identity = identity
        self.dropped = 0
        self._storage, self._throttle, self._wake, self._clock = storage, throttle, wake, clock
        self._waiting: deque[Batch] = deque(maxlen=_MAX_WAITING)
        self._groups, self._budgets = GroupChanges(), BudgetChanges()
        self._restart: Restart | None = None
        self._sampled_at: float | None = None  # None at the start and after a failure.
        self._interval = 600.0  # Between the last two samples.
        self._throttled_at = 0.0
        self._blind: bool | None = None

    def add(self, report: Report, sample: Sample) -> None:
        try:
            self._add(report, sample)
        except Exception:
            self.dropped += 1
            if self.dropped == 1:
                log.exception("A sample is missing from the history.")

    def interrupt(self, cause: str) -> None:
        self._sampled_at = None
        if not self._blind:
            self._put([], self._set_blind(self._clock(), True, f"The watcher has no readings: {cause}"))

    def take(self) -> Iterator[Batch]:
        """What waits to be written, and the throttle's present state."""
        for _ in range(len(self._waiting)):
            yield self._without_repeats(self._waiting.popleft())
        now = self._clock()
        # Until the first sample, it is not known which cluster this is.
        if self._throttle and self._blind is not None and abs(now - self._throttled_at) >= _THROTTLE_INTERVAL:
            since = self._throttled_at if 0 < now - self._throttled_at < _LATE else now
            self._throttled_at, topics = now, self._throttle()["topics"]
            frames = (
                [Frame(measures.THROTTLE, since, now, measures.throttle_points(topics))] if topics else []
            )
            if (found := list(self._budgets.find(now, topics))) or frames:
                yield self._without_repeats(Batch(self.identity, frames, found))

    def _without_repeats(self, batch: Batch) -> Batch:
        if self._restart is None and batch.frames:  # Not before Kafka has answered.
            stored = self._storage.read(batch.identity, lambda db, id_: events.latest(db, id_, *KINDS))
            self._restart = Restart([event for some in stored for event in some], batch.frames[0].time)
        return batch._replace(events=list(self._restart.news(batch))) if self._restart else batch

    @property
    def overflowing(self) -> bool:
        return len(self._waiting) == _MAX_WAITING

    @property
    def charts(self) -> Charts:
        return Charts(self._storage, self.identity)

    def fill(self, report: Report, most: int) -> None:
        """Give each group up to `most` points of its last hour."""
        if most:
            self.charts.fill(report, most)

    def events(self, selection: Selection) -> list[Event]:
        found = self._storage.read(self.identity, lambda db, cluster: events.find(db, cluster, selection))
        return [event for some in found for event in some]

    def _add(self, report: Report, sample: Sample) -> None:
        if sample.cluster_id not in (None, self.identity.kafka_id):
            if self.identity.kafka_id:  # Another cluster now answers at the same address.
                self._groups, self._sampled_at, self._blind = GroupChanges(), None, None
            self.identity = self.identity._replace(kafka_id=sample.cluster_id)
        now = since = report.time
        if self._sampled_at is not None and now > self._sampled_at:
            since = self._sampled_at if now - self._sampled_at <= 2 * self._interval + _LATE else now
            self._interval = now - self._sampled_at
        self._sampled_at = now
        frames = [
            Frame(measures.GROUPS, since, now, measures.group_points(report)),
            Frame(measures.PARTITIONS, since, now, measures.partition_points(report)),
        ]
        found = self._set_blind(now, False, "The watcher has readings again.")
        self._put(frames, [*found, *self._groups.find(report, sample.rewinds)])

    def _set_blind(self, now: float, blind: bool, text: str) -> list[Event]:
        was, self._blind = self._blind, blind
        texts = ["The watcher started."] * (was is None) + [text] * (blind != bool(was))
        return [Event(now, "watcher", None, None, None, None, each) for each in texts]

    def _put(self, frames: list[Frame], found: list[Event]) -> None:
        self.dropped += self.overflowing
        self._waiting.append(Batch(self.identity, frames, found))
        self._wake()
