"""Real Redis."""

import contextlib

import redis

from tests.services import containers, processes, programs
from tests.services.ports import free_port
from tests.services.waiting import until


@contextlib.contextmanager
def start():
    """Yield its URL."""
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    if containers.wanted():
        with containers.start("redis:7-alpine", {6379: port}):
            until(lambda: _is_ready(url), 120)
            yield url
        return
    command = [programs.find("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with processes.scratch() as folder, processes.spawn(command, cwd=folder) as server:
        server.wait_until(lambda: _is_ready(url))
        yield url


def _is_ready(url):
    try:
        with redis.Redis.from_url(url) as client:
            return client.ping()
    except redis.ConnectionError:
        return False
