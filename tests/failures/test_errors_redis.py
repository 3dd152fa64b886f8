"""What redis raises against real servers, each of which one test alone uses."""

import contextlib

import pytest
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.failures.stubs import SHORT, overloaded_port, says
from tests.services import processes, programs
from tests.services import redis as redis_service
from tests.services.ports import free_port, listening


def connect(url, **options):
    return redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **options)


@pytest.fixture
def url():
    with redis_service.start() as url:
        yield url


@pytest.fixture
def client(url):
    with connect(url) as client:
        yield client


async def test_a_stopped_server():
    with redis_service.start() as url:
        client = connect(url)
        client.ping()
    for _ in range(2):
        with says("downstream"):
            client.ping()
    async with redis.asyncio.Redis.from_url(url) as client:
        with says("downstream"):
            await client.ping()


@pytest.mark.parametrize("setting", [("maxmemory", 1), ("min-replicas-to-write", 1)])
def test_a_server_that_refuses_writes(client, setting):
    client.config_set(*setting)
    with says("downstream"):
        client.set("key", 1)
    with says("downstream"):
        client.pipeline().set("key", 1).execute()


def test_a_read_only_replica(client):
    client.replicaof("127.0.0.1", free_port())
    with says("downstream"):
        client.set("key", 1)


def test_too_many_clients(client, url):
    client.config_set("maxclients", 1)
    with says("downstream"):
        connect(url).ping()


def test_a_server_that_is_loading(tmp_path):
    @contextlib.contextmanager
    def server(*options):
        port = free_port()
        command = [programs.find("redis-server"), "--bind", "127.0.0.1", "--port", port, *options]
        with processes.spawn(command, cwd=tmp_path) as process:
            process.wait_until(lambda: listening(port))
            yield connect(f"redis://127.0.0.1:{port}")

    with server("--rdbcompression", "no") as client:
        client.mset(dict.fromkeys(range(2000), "x" * 1024))
        client.save()
    slowly = ["--key-load-delay", 20000, "--loading-process-events-interval-bytes", 1024]
    with server(*slowly) as client, says("downstream") as caught:
        client.get("key")
    assert caught.type is redis.BusyLoadingError


def test_bad_values(client):
    client.set("text", "many")
    for command in [
        lambda: client.lpush("text", 1),
        lambda: client.pipeline().lpush("text", 1).execute(),
        lambda: client.incr("text"),
        lambda: client.set("key", None),
    ]:
        with says("record"):
            command()


def test_timeouts(url):
    with says("unknown"):
        connect(url, socket_timeout=SHORT).blpop("empty")
    with overloaded_port() as port, says("downstream"):
        connect(f"redis://127.0.0.1:{port}", socket_connect_timeout=SHORT).ping()
    pool = redis.BlockingConnectionPool.from_url(url, max_connections=1, timeout=SHORT)
    with redis.Redis(connection_pool=pool, single_connection_client=True), says("downstream"):
        redis.Redis(connection_pool=pool).ping()


def test_a_missing_password(client, url):
    client.config_set("requirepass", "secret")
    with says("unknown"):
        connect(url).ping()
