"""A local receiver for Apprise's `json://` and other webhook URLs."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "t0ken-s3cret"


class Receiver(ThreadingHTTPServer):
    """`notices` has those that it accepted. It answers with `status`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notices, self.requests, self.status = [], 0, 200
        self.answering = threading.Event()
        self.answering.set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/{TOKEN}?rto=120&cto=120"

    @property
    def titles(self):
        return [notice["title"] for notice in self.notices]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.requests += 1
        self.server.answering.wait()
        if status == 200:
            self.server.notices.append(json.loads(body))
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(self.path.encode())  # Some services repeat the token in an error.

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.answering.set()
            receiver.shutdown()
