"""Where history goes: to the file, or to memory while the file cannot be used. Reads see both."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from guardian.errors import GuardianError
from guardian.history import clusters, file
from guardian.history.clusters import Identity
from guardian.history.database import Batch, Database
from guardian.history.settings import HistorySettings
from guardian.text import printable

log = logging.getLogger("guardian.history")

T = TypeVar("T")

RETRY_INTERVAL = 30.0
_MEMORY_SIZE = 24 * 10**6
_OPENING_WAIT = 3.0


class Storage:
    """One thread calls `write` and `close`, and any may call `read`."""

    def __init__(self, settings: HistorySettings) -> None:
        self.paths: list[Path] = []  # The first that no other watcher has is used.
        self.path: Path | None = None
        self._problem: str | None = None
        self._settings = settings
        self._memory = file.open_memory(settings.keep, min(_MEMORY_SIZE, settings.max_size))
        self._file: Database | None = None
        self._held = ExitStack()
        self._fingerprint: tuple[int, ...] | None = None  # Of the file, as it was left.
        self._unusable = False
        self._damage: Exception | None = None  # Found by a reader.
        self._failed_at: float | None = None
        self.tried = threading.Event()
        self._awaited = False  # A reader has given up waiting for the file to open.

    @property
    def problem(self) -> str | None:
        if self._awaited and not self.tried.is_set():
            return f"the history file {self.path} is still being opened and checked"
        return self._problem

    def write(self, batches: Sequence[Batch], now: float) -> None:
        try:
            written = self._write_file(batches, now)
        finally:
            self.tried.set()
        self._memory.write(() if written else batches, now)

    def read(self, identity: Identity, query: Callable[[sqlite3.Connection, int], T]) -> list[T]:
        """The result from the file and the one from memory, where they know this cluster."""
        self._awaited = not self.tried.wait(_OPENING_WAIT)
        results = []
        for database in filter(None, (self._file, self._memory)):
            try:
                with database.reading() as db:
                    if cluster := clusters.find(db, identity):
                        results.append(query(db, cluster))
            except sqlite3.Error as error:
                if database is self._file:  # Otherwise it was closed meanwhile.
                    self._damage = error if file.is_damage(error) else None
                    self._report("read", error)
        return results

    def close(self, *, checkpoint: bool = True) -> None:
        database, self._file = self._file, None
        with self._held:
            if database and self.path:
                found = file.fingerprint(self.path)
                if checkpoint and self._fingerprint and (not found or found[0] != self._fingerprint[0]):
                    with suppress(sqlite3.Error):  # It was moved. The next file must not inherit its log.
                        database.empty_log()
                database.close(checkpoint=checkpoint and found == self._fingerprint)

    def _write_file(self, batches: Sequence[Batch], now: float) -> bool:
        if not self.paths or (self._failed_at is not None and abs(now - self._failed_at) < RETRY_INTERVAL):
            return False
        if self.path and file.fingerprint(self.path) != self._fingerprint:  # By someone else: check it again.
            self.close()
        elif self._unusable:
            return False
        try:
            if damage := self._damage:
                raise damage
            database = self._file or self._open()
            if self.path and file.size(self.path) > self._settings.max_size:
                database.empty_log()
            database.write(batches, now)
        except (sqlite3.Error, OSError, GuardianError) as error:
            self._failed_at, self._damage = now, None
            self._unusable = isinstance(error, file.Unusable) or file.is_damage(error)
            if self._unusable or not self._file:  # A file that is only full can still be read.
                self.close(checkpoint=False)
            self._report("written", error)
            return False
        finally:
            self._fingerprint = file.fingerprint(self.path) if self.path else None
        if self._problem and batches:
            log.info("The history is written to %s again.", printable(str(self.path)))
            self._problem = None
        self._failed_at, self._unusable = None, False
        return True

    def _open(self) -> Database:
        # A watcher that once had to take the second file goes back to it.
        *preferred, last = [path for path in self.paths[1:] if file.fingerprint(path)] or self.paths
        for path in preferred:
            with suppress(file.InUse):
                return self._open_path(path)
            self.close()
        return self._open_path(last)

    def _open_path(self, path: Path) -> Database:
        self.path = path
        self._file = file.open_file(path, self._settings.keep, self._settings.max_size, self._held)
        log.info("Keeping the history in %s.", printable(str(path)))
        return self._file

    def _report(self, verb: str, error: Exception) -> None:
        problem = f"the history file {self.path} cannot be {verb}: {file.cause(error)}"
        if problem != self._problem:
            log.error("%s. Recent history is kept in memory.", printable(problem))
        self._problem = problem
