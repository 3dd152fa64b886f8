"""Loopback servers that fail on request, and ways to catch what a client then raises."""

import contextlib
import http.server
import socket
import ssl
import struct
import threading

import pytest

from guardian.consume.failures.classify import classify
from tests.services.ports import free_port

SHORT = 0.2  # A timeout that is meant to expire.


@contextlib.contextmanager
def says(fault):
    """The block must raise an error that is classified as `fault`."""
    with pytest.raises(Exception) as caught:
        yield caught
    if (found := classify(caught.value)) != fault:
        raise AssertionError(f"{caught.value!r} is {found}, not {fault}") from caught.value


class _Handler(http.server.BaseHTTPRequestHandler):
    """The path's first part is a status, or a way to fail."""

    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        match self.path.split("/")[1]:
            case "hangs-up":
                pass
            case "resets":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
            case "silent":
                self.rfile.read()
            case "half-then-hangs-up":
                self.answer(200, b"half", length=8)
            case "chunk-then-hangs-up":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
            case "half-then-silent":
                self.answer(200, b"half", length=8)
                self.rfile.read()
            case "not-http":
                self.wfile.write(b"220 mail server ready\r\n\r\n")
            case "error-page":
                self.answer(503, b"<html>Service Unavailable</html>")
            case status:
                self.answer(int(status), self.server.body)

    do_GET = do_POST = do_PUT = respond

    def answer(self, status, body, length=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", length or len(body))
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def http_server(body=b"{}", certificate=None):
    """Yield its URL. `certificate` is the paths of a certificate and its key."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.body = body
        server.handle_error = lambda *_: None
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def closed_url():
    return f"http://127.0.0.1:{free_port()}"


@contextlib.contextmanager
def silent_port():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@contextlib.contextmanager
def overloaded_port():
    """A port whose backlog is full, so that connecting to it times out."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server, contextlib.ExitStack() as clients:
        with contextlib.suppress(TimeoutError):
            while True:
                clients.enter_context(socket.create_connection(server.getsockname(), timeout=0.05))
        yield server.getsockname()[1]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Import it, so that clients go straight to the loopback servers."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NO_PROXY", "*")
