"""What PostgreSQL's clients raise against a real server, which these tests alone use."""

import asyncio
import contextlib
import os

import psycopg
import pytest

from tests.failures.stubs import SHORT, says, silent_port
from tests.services import postgres as postgres_service


@pytest.fixture(scope="module")
def url():
    with postgres_service.start() as url:
        with psycopg.connect(url) as connection:
            connection.execute("""
                create table items (id int primary key, name text unique);
                insert into items values (1, 'one');
                create role crowded login connection limit 0
            """)
        yield url


@contextlib.contextmanager
def with_psycopg(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection.execute


@contextlib.contextmanager
def with_asyncpg(url):
    import asyncpg

    with asyncio.Runner() as loop:
        connection = loop.run(asyncpg.connect(url))
        try:
            yield lambda *query: loop.run(connection.execute(*query))
        finally:
            connection.terminate()


@contextlib.contextmanager
def with_sqlalchemy(url):
    import sqlalchemy

    url = url.replace("://", "+psycopg://")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection.exec_driver_sql


@contextlib.contextmanager
def with_async_sqlalchemy(url):
    import sqlalchemy
    from sqlalchemy.ext.asyncio import create_async_engine

    url = url.replace("://", "+asyncpg://")
    engine = create_async_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
    with asyncio.Runner() as loop:
        connection = loop.run(engine.connect().start())
        try:
            yield lambda query: loop.run(connection.exec_driver_sql(query))
        finally:
            loop.run(connection.close())


@contextlib.contextmanager
def with_django(url):
    """Django's wrapper of driver errors, without the settings that a whole connection needs."""
    from django.db.backends.postgresql.base import DatabaseWrapper

    with DatabaseWrapper({}).wrap_database_errors, with_psycopg(url) as execute:
        yield execute


CLIENTS = [with_psycopg, with_asyncpg, with_sqlalchemy, with_async_sqlalchemy, with_django]


@pytest.mark.parametrize("connect", CLIENTS)
@pytest.mark.parametrize(
    ("fault", "queries"),
    [
        ("record", ["insert into items values (1, 'again')"]),
        ("record", ["select 'many'::int"]),
        ("record", [f"insert into items values (2, '{os.urandom(6000).hex()}')"]),
        ("unknown", ["select * from missing"]),
        ("unknown", ["set statement_timeout = 50", "select pg_sleep(30)"]),
        ("downstream", ["set default_transaction_read_only = on", "delete from items"]),
        ("downstream", ["select pg_terminate_backend(pg_backend_pid()), pg_sleep(30)"]),
        ("downstream", ["do $$ begin raise serialization_failure; end $$"]),
    ],
    ids=["duplicate", "bad value", "limit", "no table", "timeout", "read-only", "terminated", "conflict"],
)
def test_queries(url, connect, fault, queries):
    with says(fault), connect(url) as execute:
        for query in queries:
            execute(query)


@pytest.mark.parametrize("connect", CLIENTS)
def test_too_many_connections(url, connect):
    with says("downstream"), connect(url.replace("postgres@", "crowded@")):
        pass


def test_a_stopped_server():
    with contextlib.ExitStack() as connections:
        with postgres_service.start() as url:
            executes = [connections.enter_context(connect(url)) for connect in CLIENTS[:-1]]
        for execute in [*executes, *executes[:2]]:  # A driver's second call finds its connection closed.
            with says("downstream"):
                execute("select 1")
    for connect in CLIENTS:
        with says("downstream"), connect(url):
            pass


def test_values_that_the_driver_refuses_to_send(url):
    with with_psycopg(url) as execute:
        with says("record"):
            execute("select %s", ["\0"])
        with says("record"):
            execute("select " + ",".join(["%s"] * 66000), [None] * 66000)
    with with_asyncpg(url) as execute, says("record"):
        execute("select $1::int", "many")


async def test_full_pools(url):
    import asyncpg
    import psycopg_pool
    import sqlalchemy

    with psycopg_pool.ConnectionPool(url, min_size=1) as pool, pool.connection(), says("downstream"):
        pool.getconn(SHORT)

    limits = {"pool_size": 1, "max_overflow": 0, "pool_timeout": SHORT}
    engine = sqlalchemy.create_engine(url.replace("://", "+psycopg://"), **limits)
    with engine.connect(), says("downstream"):
        engine.connect()
    engine.dispose()

    async with asyncpg.create_pool(url, min_size=1, max_size=1) as pool, pool.acquire() as connection:
        with says("downstream"):
            await pool.acquire(timeout=SHORT)
        with says("unknown"):
            await connection.execute("select pg_sleep(30)", timeout=SHORT)


async def test_a_connect_timeout():
    import asyncpg

    with silent_port() as port:
        url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        with says("downstream"):
            await asyncpg.connect(url, timeout=SHORT)
        with says("downstream"):
            psycopg.connect(url, connect_timeout=1)
