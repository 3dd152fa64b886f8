"""Runs `guardian gate`, and sends it requests exactly as they are spelt."""

import contextlib
import http.client
from types import SimpleNamespace

import yaml

from tests.services import processes
from tests.services.command import PROGRAM
from tests.services.ports import free_port, listening


@contextlib.contextmanager
def start_gate(settings):
    """`settings` are the keys of its file. Yields the process, with `.port`, once it listens."""
    port = free_port()
    with processes.scratch() as folder:
        (folder / "gate.yaml").write_text(yaml.safe_dump(settings))
        with processes.spawn([PROGRAM, "gate", "-c", folder / "gate.yaml", "--listen", port]) as process:
            process.port = port
            process.wait_until(lambda: listening(port))
            yield process


def send(port, method, target, headers=(), body=b""):
    """Unlike httpx, this leaves the path alone and can repeat a header."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.putrequest(method, target)
        for name, value in [*headers, *([("Content-Length", len(body))] if body else [])]:
            connection.putheader(name, value)
        connection.endheaders(body)
        response = connection.getresponse()
        return SimpleNamespace(
            status=response.status, headers=response.headers, text=response.read().decode()
        )


def check(port, method, uri):
    return send(port, "GET", "/check", [("X-Forwarded-Method", method), ("X-Forwarded-Uri", uri)])
