"""Real PostgreSQL."""

import contextlib
import os
import pwd
import signal
from pathlib import Path

import psycopg

from tests.services import containers, processes, programs
from tests.services.ports import free_port
from tests.services.waiting import until

_OPTIONS = ["-c", "max_connections=400", "-c", "fsync=off"]


@contextlib.contextmanager
def start():
    """Yield the URL of an empty database."""
    port = free_port()
    url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
    if containers.wanted():
        trust = {"POSTGRES_HOST_AUTH_METHOD": "trust"}
        with containers.start("postgres:17-alpine", {5432: port}, env=trust, command=_OPTIONS):
            until(lambda: _is_ready(url), 120)
            yield url
        return

    initdb = Path(programs.find("initdb")).resolve()
    with processes.scratch() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        data = ["-D", folder / "data"]
        processes.run(
            [initdb, *data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"], **options
        )
        command = [initdb.with_name("postgres"), *data, "-h", "127.0.0.1", "-p", port, "-k", "", *_OPTIONS]
        # SIGQUIT is its immediate shutdown. SIGKILL would leave its shared memory behind.
        with processes.spawn(command, stop=signal.SIGQUIT, **options) as server:
            server.wait_until(lambda: _is_ready(url))
            yield url


def _is_ready(url):
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True
