"""A PostgreSQL pool that is declared at import and opened at start-up."""

import asyncpg

from guardian import ConfigError, GuardianError

# SQLSTATEs that no row causes: connections, transactions, rights, resources, locks, and missing tables or columns.
_OUTAGES = ("08", "25", "28", "3D", "3F", "40", "42501", "42703", "42P01", "53", "55", "57", "58")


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
            except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                raise GuardianError(f"cannot connect to PostgreSQL: {explain(error)}") from None
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            self.pool.terminate()  # all work has ended, and close() would wait for a dead server


def is_outage(error: BaseException) -> bool:
    """Whether the same call, unchanged, may succeed later. A TimeoutError is an OSError.

    As `wait_on=`, it adds timeouts, rights and missing tables to the outages that Guardian knows by itself.
    """
    if isinstance(error, asyncpg.PostgresError):
        return (error.sqlstate or "").startswith(_OUTAGES)
    return isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError)


def explain(error: Exception) -> str:
    """Only the first line of the message, since the later ones quote rows."""
    return str(error).partition("\n")[0] or type(error).__name__
