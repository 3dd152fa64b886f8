"""A PostgreSQL pool that is declared at import and opened at start-up."""

import asyncpg

from guardian import ConfigError, GuardianError

# What a call can raise when the fault is not its arguments'. TimeoutError is an OSError.
TROUBLE = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Database:
    """Several apps may share one: the first `open` connects, and the last `close` disconnects."""

    pool: asyncpg.Pool

    def __init__(self, url: str, size: int) -> None:
        self._url = url
        self._size = size
        self._users = 0

    async def open(self) -> None:
        if not self._users:
            try:
                self.pool = await asyncpg.create_pool(
                    self._url, min_size=self._size, max_size=self._size, timeout=10, command_timeout=60
                )
            except ValueError:  # its text may quote the password
                raise ConfigError(
                    "the database's URL is not like postgresql://user:password@host/name; "
                    "percent-encode the password, or put it in PGPASSWORD"
                ) from None
            except TROUBLE as error:
                raise GuardianError(f"cannot connect to PostgreSQL: {explain(error)}") from None
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            self.pool.terminate()  # all work has ended, and a polite close would wait for a dead server


def explain(error: Exception) -> str:
    """The first line alone: those after it quote rows."""
    return str(error).partition("\n")[0] or type(error).__name__
