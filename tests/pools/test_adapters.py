"""Each adapter against its real library and a real server."""

import asyncio
import contextlib

import asyncpg
import psycopg_pool
import pytest
import redis
import redis.asyncio
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

from guardian import App, ConfigError, Pool, testing
from guardian.pools.adapters import usage_reader
from tests.services.waiting import until_async

POOL_FACTORIES = {}


def register(function):
    """Register a generator that yields a pool of 4, and a function that holds a connection in an exit stack."""
    POOL_FACTORIES[function.__name__] = contextlib.asynccontextmanager(function)


def for_sqlalchemy(url):
    return url.replace("postgresql://", "postgresql+psycopg://")


@register
async def psycopg_sync(postgres, _):
    with psycopg_pool.ConnectionPool(postgres, min_size=4) as pool:
        pool.wait()
        yield pool, lambda stack: asyncio.to_thread(stack.enter_context, pool.connection())


@register
async def psycopg_async(postgres, _):
    async with psycopg_pool.AsyncConnectionPool(postgres, min_size=1, max_size=4, open=False) as pool:
        await pool.wait()
        yield pool, lambda stack: stack.enter_async_context(pool.connection())


@register
async def asyncpg_pool(postgres, _):
    async with asyncpg.create_pool(postgres, min_size=1, max_size=4) as pool:
        yield pool, lambda stack: stack.enter_async_context(pool.acquire())


@register
async def sqlalchemy_sync(postgres, _):
    engine = sqlalchemy.create_engine(for_sqlalchemy(postgres), pool_size=1, max_overflow=3)
    yield engine, lambda stack: asyncio.to_thread(lambda: stack.enter_context(engine.connect()))
    engine.dispose()


@register
async def sqlalchemy_async(postgres, _):
    engine = create_async_engine(for_sqlalchemy(postgres), pool_size=1, max_overflow=3)
    yield engine, lambda stack: stack.enter_async_context(engine.connect())
    await engine.dispose()


def register_redis(pool_class):
    async def opened(_, url):
        pool = pool_class.from_url(url, max_connections=4)
        command = ["PING"] if redis.VERSION < (5, 3) else []

        async def take(stack):
            if "asyncio" in pool_class.__module__:
                stack.push_async_callback(pool.release, await pool.get_connection(*command))
            else:
                stack.callback(pool.release, pool.get_connection(*command))

        yield pool, take
        if closing := pool.disconnect():
            await closing

    opened.__name__ = f"{pool_class.__module__}.{pool_class.__name__}"
    register(opened)


for module in redis, redis.asyncio:
    register_redis(module.ConnectionPool)
    register_redis(module.BlockingConnectionPool)


@register
async def guardian_pool(*_):
    yield (pool := Pool(4)), lambda stack: stack.enter_async_context(pool)


@register
async def function(*_):
    pool = Pool(4)
    yield (lambda: (pool.used, 4)), lambda stack: stack.enter_async_context(pool)


@pytest.mark.parametrize("name", POOL_FACTORIES)
async def test_usage_is_read_and_handlers_leave_a_connection_free(name, postgres, redis_url):
    async with POOL_FACTORIES[name](postgres, redis_url) as (pool, take):
        read = usage_reader(pool)
        async with contextlib.AsyncExitStack() as stack:
            for used in range(4):
                assert read() == (used, 4)
                await take(stack)
            assert read().full
        await until_async(lambda: read() == (0, 4))

        # The clock stands still, so that no reservation expires on a busy machine.
        app, holding, peak = App("g", clock=lambda: 0.0), set(), []

        @app.handler("t", concurrency=50, pools=[pool])
        async def handle(record):
            async with contextlib.AsyncExitStack() as stack:
                await take(stack)
                holding.add(record)
                peak.append(len(holding))
                await asyncio.sleep(0.1)
                holding.remove(record)

        assert (await testing.run_async(app, [testing.record("t")] * 12, timeout=60)).handled == 12
        assert max(peak) == 3


async def test_pools_that_are_not_open_or_have_no_maximum_do_not_limit_handlers(postgres):
    url = for_sqlalchemy(postgres)
    app = App("g")
    pools = [
        psycopg_pool.ConnectionPool(postgres, min_size=4, open=False),
        psycopg_pool.NullConnectionPool(postgres, open=False),
        asyncpg.create_pool(postgres, min_size=4, max_size=4),
        sqlalchemy.create_engine(url, max_overflow=-1),
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool),
        redis.Redis(max_connections=1),
        lambda: (500, None),
    ]
    app.handler("t", pools=pools)(lambda record: None)
    assert (await testing.run_async(app, [testing.record("t")] * 20)).handled == 20


def test_a_function_that_returns_an_unsupported_value_fails_at_startup():
    app = App("g")
    app.handler("t", pools=[lambda: 0.5])(lambda record: None)
    with pytest.raises(ConfigError, match="cannot read a float"):
        testing.run(app, [])
