"""One SQLite database of history, in a file or in memory."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection, OperationalError
from typing import NamedTuple

from guardian.history import clusters, events, thinning
from guardian.history.clusters import Identity
from guardian.history.events import Event
from guardian.history.frames import STEPS, FrameWriter
from guardian.history.measures import Frame

_EXPIRE_INTERVAL = 60.0
_CLOCK_READINGS = (
    10  # Age counts from the earliest of these, so a clock that is briefly ahead deletes nothing.
)
_READ_WAIT = 5.0
_DATA_SHARE, _MIN_RESERVE = 0.93, 2 * 10**6  # The rest of the size is for free pages and the write-ahead log.


class Batch(NamedTuple):
    identity: Identity
    frames: Sequence[Frame]
    events: Sequence[Event]


class Database:
    """One thread writes, and any may read. With a connection for each, a reader never waits for a write."""

    def __init__(self, writer: Connection, reader: Connection, keep: float, max_size: int) -> None:
        self._writer, self._reader, self._keep, self._max_size = writer, reader, keep, max_size
        self._read_lock = threading.Lock()
        self._write_lock = self._read_lock if reader is writer else threading.Lock()
        self._frames = FrameWriter(writer)
        self._clusters: dict[Identity, int] = {}
        self._thinned_at = 0.0
        self._expired_at = deque([0.0], maxlen=_CLOCK_READINGS)

    def write(self, batches: Sequence[Batch], now: float) -> None:
        """All of them or none."""
        db, thin = self._writer, now // STEPS[1] != self._thinned_at // STEPS[1]
        try:
            with self._write_lock, db:
                db.execute("BEGIN")
                for batch in batches:
                    cluster = self._cluster(batch.identity)
                    events.add(db, cluster, batch.events)
                    for frame in batch.frames:
                        self._frames.add(cluster, frame)
                if thin:
                    self._thin(now)
                self._fit()
        except Exception:
            self._frames, self._clusters = FrameWriter(db), {}
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if not self._read_lock.acquire(timeout=_READ_WAIT):
            raise OperationalError("it is too slow to read")
        try:
            with self._reader:
                self._reader.execute("BEGIN")
                yield self._reader
        finally:
            self._read_lock.release()

    def empty_log(self) -> None:
        """Move the write-ahead log into the file. SQLite does so itself, but only between reads."""
        with self._read_lock:
            if self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise OperationalError("another program keeps a transaction open in it")

    def close(self, *, checkpoint: bool = True) -> None:
        """The last connection to close moves the log into the file, unless it is the read-only one."""
        with self._read_lock:
            for db in (self._reader, self._writer) if checkpoint else (self._writer, self._reader):
                db.close()

    def _cluster(self, identity: Identity) -> int:
        if identity not in self._clusters:
            self._clusters = {
                known: id_ for known, id_ in self._clusters.items() if known.name != identity.name
            }
            self._clusters[identity] = clusters.register(self._writer, identity)
        return self._clusters[identity]

    def _thin(self, now: float) -> None:
        db, self._thinned_at = self._writer, now
        thinning.merge(db, now)
        if abs(now - self._expired_at[-1]) >= _EXPIRE_INTERVAL:
            self._expired_at.append(now)
            thinning.expire(db, min(self._expired_at) - self._keep, self._max_size)

    def _fit(self) -> None:
        db, size = self._writer, min(int(_DATA_SHARE * self._max_size), self._max_size - _MIN_RESERVE)
        thinning.shrink(db, size)
        # Free pages are reused. They are given back only when there are many, as after `max_size` was lowered.
        pages, page_size = db.execute("SELECT * FROM pragma_page_count, pragma_page_size").fetchone()
        for _ in range(pages - int(1.02 * size) // page_size):
            db.execute("PRAGMA incremental_vacuum(1)")
