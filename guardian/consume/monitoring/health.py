"""Serves health checks, status and metrics from threads of their own, so that they answer under any load."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from guardian.consume.monitoring.status import Status
from guardian.errors import GuardianError

_MAX_CONNECTIONS = 64


class _Server(ThreadingHTTPServer):
    request_queue_size = _MAX_CONNECTIONS

    def __init__(self, address: tuple[str, int], status: Callable[[], Status]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.status = status
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        super().__init__(address, _Request)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with contextlib.suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            self._slots.release()


class _Request(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        status = self.server.status()
        match self.path.partition("?")[0]:
            case "/healthz":
                self._answer(200 if status["live"] else 503, f"{status['state']}\n".encode())
            case "/readyz":
                ready = status["ready"]
                self._answer(200 if ready else 503, b"ready\n" if ready else b"not ready\n")
            case "/status":
                self._answer(200, json.dumps(status).encode(), "application/json")
            case "/metrics":
                self._answer(200, generate_latest(), CONTENT_TYPE_PLAIN_0_0_4)
            case _:
                self._answer(404, b"try /healthz, /readyz, /status or /metrics\n")

    def _answer(self, code: int, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and are not worth logging."""


@contextlib.contextmanager
def serving(address: tuple[str, int], status: Callable[[], Status]) -> Iterator[None]:
    try:
        server = _Server(address, status)
    except OSError as error:
        raise GuardianError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.2], name="guardian-health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
