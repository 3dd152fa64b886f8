import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient


@pytest.fixture
def client(registry):
    return SchemaRegistryClient({"url": registry})


class _Request(BaseHTTPRequestHandler):
    def do_GET(self):
        front = self.server
        front.seen.append((self.command, self.path, self.headers.get("Authorization")))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        front.open.wait(60)
        status, content, *headers = front.answer(self) or self._pass_on(body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", str(len(content)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def _pass_on(self, body):
        headers = {"Content-Type": self.headers.get("Content-Type", "application/json")}
        answer = self.server.behind.request(self.command, self.path, content=body, headers=headers)
        return answer.status_code, answer.content

    def log_message(self, *_):
        pass


@pytest.fixture
def front(registry):
    """A proxy before the real registry. `answer(request)` may answer in its place, and `open.clear()` stalls it."""
    with (
        httpx.Client(base_url=registry, trust_env=False, timeout=60) as behind,
        ThreadingHTTPServer(("127.0.0.1", 0), _Request) as server,
    ):
        server.behind, server.seen, server.answer, server.open = behind, [], lambda _: None, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.open.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()
