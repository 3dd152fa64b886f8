"""Opens the history file. Nothing is written to one that is damaged, newer, another program's or in use."""

import fcntl
import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from guardian.errors import GuardianError
from guardian.history.database import Database
from guardian.history.schema import APPLICATION_ID, SCHEMA, VERSION

_MAGIC = b"SQLite format 3\0"
_PAGE = 4096


class InUse(GuardianError):
    """Another watcher has the file."""


class Unusable(GuardianError):
    """The file's content is at fault, so there is no use in trying again until it changes."""


def fingerprint(path: Path) -> tuple[int, ...] | None:
    """The inode, size and time, which change when the file is replaced, deleted or written."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def size(path: Path) -> int:
    real = os.path.realpath(path)  # SQLite keeps the log beside a link's target.
    return sum(found[1] for suffix in ("", "-wal", "-shm") if (found := fingerprint(Path(real + suffix))))


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cause(error: Exception) -> object:
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_IOERR_SHMSIZE:  # SQLite says "disk I/O error".
        return "the disk is full"
    return damaged(error) if is_damage(error) else getattr(error, "strerror", None) or error


def damaged(why: object) -> Unusable:
    return Unusable(f"it is damaged ({why}), and is left as it is; move it away to start a new one")


def open_file(path: Path, keep: float, max_size: int, held: ExitStack) -> Database:
    """The lock on the file is released with `held`. Close the database first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        raise Unusable("it is not a regular file; set history.path to a file's name")
    # A lock on the file itself would collide with SQLite's own, on some systems.
    lock = os.open(f"{path.resolve()}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    held.callback(os.close, lock)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InUse("another watcher is using it; give each a history.path of its own") from None
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        if file.read(len(_MAGIC)) not in (b"", _MAGIC):
            raise damaged("not an SQLite database")
    new = not path.stat().st_size or _is_blank(path)
    with ExitStack() as opened:
        writer = opened.enter_context(closing(_connect(path, "rw")))
        if new:  # A kill must not leave a rollback journal, since the next start first opens it read-only.
            writer.executescript("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL")
        log_size = min(4_000_000, max_size // 50)
        writer.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;
            PRAGMA wal_autocheckpoint = {log_size // _PAGE}; PRAGMA journal_size_limit = {log_size};"""
            + SCHEMA * new
        )
        reader = opened.enter_context(closing(_connect(path, "ro")))
        reader.execute("PRAGMA user_version").fetchall()
        opened.pop_all()
    return Database(writer, reader, keep, max_size)


def open_memory(keep: float, max_size: int) -> Database:
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = MEMORY; {SCHEMA}")
    return Database(db, db, keep, max_size)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?mode={mode}"
    db = sqlite3.connect(uri, timeout=1, uri=True, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA temp_store = MEMORY")  # A container may have no writable /tmp.
    return db


def _is_blank(path: Path) -> bool:
    """Whether the database has no tables. Raises Unusable if it has, but is no sound history of this format."""
    with closing(_connect(path, "ro")) as db:
        header = "pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_master)"
        application, version, tables = db.execute(f"SELECT * FROM {header}").fetchone()
        if not (application or version or tables):
            return True
        if application != APPLICATION_ID:
            raise Unusable("it is another program's database, and is left as it is; set history.path")
        if version != VERSION:
            raise Unusable(
                f"it has format {version} and this release reads format {VERSION}, so it is left as it is; "
                "upgrade Guardian, or set history.path"
            )
        if (found := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(found.splitlines()[-1])
    return False
