"""One of each service for a whole pytest run, started on first need.

The main pytest process hosts them, since it outlives every xdist worker. Tests ask it over a Unix socket.
"""

import collections
import contextlib
import os
import threading
import traceback
from multiprocessing.connection import Client, Listener

from tests.services import processes

_ADDRESS = "TEST_SERVICES_SOCKET"


def service(start):
    """What the context manager `start()` yields. Both must be picklable."""
    with Client(os.environ[_ADDRESS]) as host:
        host.send(start)
        result, failure = host.recv()
    if failure:
        raise RuntimeError(f"{start.__module__} did not start:\n{failure}")
    return result


@contextlib.contextmanager
def host():
    outcomes = {}
    locks = collections.defaultdict(threading.Lock)

    def serve(connection):
        with connection:
            start = connection.recv()
            with locks[start]:
                if start not in outcomes:
                    try:
                        outcomes[start] = running.enter_context(start()), None
                    except (Exception, SystemExit):
                        outcomes[start] = None, traceback.format_exc()
            connection.send(outcomes[start])

    def accept():
        with contextlib.suppress(OSError):  # closed
            while True:
                threading.Thread(target=serve, args=[listener.accept()], daemon=True).start()

    with (
        processes.scratch() as folder,
        Listener(str(folder / "socket"), backlog=64) as listener,
        contextlib.ExitStack() as running,
    ):
        os.environ[_ADDRESS] = listener.address
        threading.Thread(target=accept, name="test-services", daemon=True).start()
        yield
