import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import httpx
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient


@pytest.fixture
def client(registry):
    return SchemaRegistryClient({"url": registry})


class _ProxyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        proxy.requests.append((self.command, self.path, self.headers.get("Authorization")))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.unblocked.wait(60)
        status, content, *headers = proxy.respond(self) or self._forward(body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", str(len(content)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def _forward(self, body):
        headers = {"Content-Type": self.headers.get("Content-Type", "application/json")}
        path, guids = self.path, self.server.guids
        if guids:
            path = re.sub(r"guids/([\w-]+)", lambda found: f"ids/{UUID(found[1]).int}", path)
        response = self.server.upstream.request(self.command, path, content=body, headers=headers)
        if guids and "id" in (answer := response.json()):
            return response.status_code, answer | {"guid": str(UUID(int=answer["id"]))}
        return response.status_code, response.content

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(registry):
    """A proxy for the real registry. `respond(request)` may replace a response; `unblocked.clear()` stalls it.

    `guids = True` adds the GUIDs of Confluent Platform 8, which this registry lacks.
    """
    with (
        httpx.Client(base_url=registry, trust_env=False, timeout=60) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), _ProxyHandler) as server,
    ):
        server.upstream, server.requests, server.guids = upstream, [], False
        server.respond, server.unblocked = lambda _: None, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.unblocked.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.unblocked.set()
        server.shutdown()
