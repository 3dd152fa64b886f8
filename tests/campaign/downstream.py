"""A downstream on loopback that always fails, and the calls that a handler makes to it during an outage."""

import asyncio
import contextlib
import socket
import socketserver
import ssl
import threading

import httpx

_HOST = "127.0.0.1"
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # or each client would load the system's certificates


class BillingError(Exception):
    """The app's own class. Its name and parents say nothing about the cause."""


class _Server(socketserver.ThreadingTCPServer):
    request_queue_size = 512
    daemon_threads = True


class _Request(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):  # the caller was killed
            request = self.rfile.readline()
            while self.rfile.readline().strip():
                pass
            if b"/503" in request:
                self.wfile.write(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")


@contextlib.contextmanager
def serve():
    """Yield two ports: one that answers 503 or hangs up, and one that refuses connections."""
    with _Server((_HOST, 0), _Request) as server, socket.socket() as refusing:
        refusing.bind((_HOST, 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1], refusing.getsockname()[1]
        finally:
            server.shutdown()


async def call(outage, port, refusing_port):
    """Raise what a real call raises in this kind of outage."""
    match outage:
        case "refused":
            await asyncio.open_connection(_HOST, refusing_port)
        case "refused-wrapped":
            try:
                await _get(refusing_port)
            except httpx.HTTPError as error:
                raise BillingError("cannot bill") from error
        case "refused-in-group":
            async with asyncio.TaskGroup() as group:
                group.create_task(_get(refusing_port))
        case "503" | "hang-up":
            await _get(port, outage)
        case "own-class":
            raise BillingError("cannot bill")


async def _get(port, path=""):
    async with httpx.AsyncClient(verify=_UNUSED_TLS, trust_env=False) as client:
        (await client.get(f"http://{_HOST}:{port}/{path}")).raise_for_status()
