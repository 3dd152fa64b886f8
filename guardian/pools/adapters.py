"""Reads how full a pool is. Libraries are recognised by their classes' names, so none is imported."""

from collections.abc import Callable
from typing import Any, NamedTuple

from guardian.errors import ConfigError


class PoolUsage(NamedTuple):
    used: int  # Includes waiting callers, if the library reports them.
    size: int | None  # None if there is no maximum.

    @property
    def full(self) -> bool:
        return self.size is not None and self.used >= self.size


def usage_reader(pool: object) -> Callable[[], PoolUsage]:
    """Return a function that reads the usage of `pool`.

    `pool` is a supported library's pool, or a function that returns such a pool or `(used, size)`.
    """
    if adapter := _find_adapter(pool):
        return lambda: adapter(pool)
    if not callable(pool):
        raise _unsupported(pool)
    return lambda: _read(pool())


def resolve(pool: object) -> object:
    """If `pool` is a function that returns a pool, such as `lambda: db`, return that pool. Otherwise `pool`."""
    if callable(pool) and not _find_adapter(pool) and _find_adapter(target := pool()):
        return target
    return pool


def _read(result: Any) -> PoolUsage:
    if adapter := _find_adapter(result):
        return adapter(result)
    match result:
        case (int() | float() as used, int() | float() | None as size):
            return PoolUsage(int(used), int(size) if size else None)
    raise _unsupported(result)


def _unsupported(pool: object) -> ConfigError:
    hint = "; for a pool made at start-up, pass a function such as `lambda: db`" if pool is None else ""
    return ConfigError(
        f"pools: cannot read a {type(pool).__name__}; pass a psycopg, asyncpg, SQLAlchemy or redis pool, "
        f"a guardian.Pool, or a function that returns one of them or (used, size){hint}"
    )


def _psycopg(pool: Any) -> PoolUsage:
    if pool.closed:  # A closed pool reports its minimum size with nothing available, which looks like use.
        return PoolUsage(0, pool.max_size or None)
    stats = pool.get_stats()
    used = stats["pool_size"] - stats["pool_available"] + stats.get("requests_waiting", 0)
    return PoolUsage(used, pool.max_size or None)


def _asyncpg(pool: Any) -> PoolUsage:
    # get_size() and get_idle_size() overlook connections that are taken but still being opened.
    size = pool.get_max_size()
    return PoolUsage(0 if pool._queue is None else size - pool._queue.qsize(), size)


def _sqlalchemy(pool: Any) -> PoolUsage:
    overflow = pool._max_overflow  # There is no public accessor. -1 is unlimited.
    return PoolUsage(pool.checkedout(), None if overflow < 0 else pool.size() + overflow)


def _redis(pool: Any) -> PoolUsage:
    # get_connection_count() exists only from 7.4 on. The sync blocking pool queues each slot that is free.
    free = getattr(pool, "pool", None)
    used = len(pool._in_use_connections) if free is None else pool.max_connections - free.qsize()
    return PoolUsage(used, pool.max_connections)


_ADAPTERS: dict[str, Callable[[Any], PoolUsage]] = {
    "guardian.Pool": lambda pool: PoolUsage(pool.used + pool.waiting, pool.size),
    "psycopg_pool.BasePool": _psycopg,
    "asyncpg.Pool": _asyncpg,
    "sqlalchemy.QueuePool": _sqlalchemy,
    "sqlalchemy.Pool": lambda _: PoolUsage(0, None),  # NullPool and the other kinds without a maximum
    "sqlalchemy.Engine": lambda engine: _read(engine.pool),
    "sqlalchemy.AsyncEngine": lambda engine: _read(engine.pool),
    "redis.ConnectionPool": _redis,
    "redis.Redis": lambda client: _read(client.connection_pool),
}


def _find_adapter(pool: object) -> Callable[[Any], PoolUsage] | None:
    names = (f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(pool).__mro__)
    return next((_ADAPTERS[name] for name in names if name in _ADAPTERS), None)
