"""The history of every cluster that a watcher samples, and the one thread that writes it."""

import logging
import threading
import time
from typing import Any, Self

from guardian.clock import Clock
from guardian.history import file
from guardian.history.clusters import Identity
from guardian.history.recorder import Recorder, ThrottleState
from guardian.history.settings import HistorySettings, default_paths
from guardian.history.storage import Storage

log = logging.getLogger("guardian.history")

_PERIOD = 1.0
_STOP_WAIT = 3.0


class History:
    """Call `cluster` for each cluster, then use it in a `with` block. A bad file raises nothing: see `problem`.

    The watcher's `name` and `port` choose the default file.
    """

    def __init__(
        self, settings: HistorySettings, *, name: str = "guardian", port: int = 0, clock: Clock = time.time
    ) -> None:
        self.settings, self.clock = settings, clock
        self.recorders: dict[str | None, Recorder] = {}
        self._name, self._port = name, port
        self._storage = Storage(settings)
        self._flushing = threading.Lock()
        self._wake = threading.Event()
        self._stopping = False
        self._bytes = 0
        self._thread = threading.Thread(target=self._run, name="guardian-history", daemon=True)

    def cluster(self, name: str | None, bootstrap: str, throttle: ThrottleState | None = None) -> Recorder:
        """`name` is None without `clusters:`. `throttle` is called once a second, and must not wait."""
        addresses = frozenset(each.strip().lower().rpartition("://")[2] for each in bootstrap.split(","))
        identity = Identity(name or "", addresses - {""} or addresses)
        if self.settings.enabled:
            path, subject = self.settings.path, "clusters" if name else min(identity.addresses)
            self._storage.paths = [path] if path else default_paths(self._name, subject, self._port)
        self.recorders[name] = Recorder(self._storage, identity, throttle, self._wake.set, self.clock)
        return self.recorders[name]

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(_STOP_WAIT)

    @property
    def problem(self) -> str | None:
        """Why the file is not being written or read."""
        if any(recorder.overflowing for recorder in self.recorders.values()):
            return f"the history file {self._storage.path} is too slow to write, so samples are left out"
        return self._storage.problem

    def status(self) -> dict[str, Any]:
        """It does no I/O, so a disk that hangs delays no scrape."""
        return {
            "path": self._storage.path and str(self._storage.path),
            "keep": self.settings.keep,
            "bytes": self._bytes,
            "max_bytes": self.settings.max_size,
            "problem": self.problem,
        }

    def flush(self) -> None:
        """Write what waits. The thread calls it after each sample."""
        with self._flushing:
            if not self._storage.tried.is_set():  # Open the file, since the recorders read its last events.
                self._storage.write([], self.clock())
            batches = [batch for recorder in self.recorders.values() for batch in recorder.take()]
            self._storage.write(batches, self.clock())
            self._bytes = file.size(self._storage.path) if self._storage.path else 0

    def _run(self) -> None:
        failing = stopping = False
        while not stopping:
            stopping = self._stopping
            self._wake.clear()
            try:
                self.flush()
                failing = False
            except Exception:
                if not failing:
                    log.exception("The history could not be written.")
                failing = True
            if not self._stopping:
                self._wake.wait(_PERIOD)
        with self._flushing:
            self._storage.close()
