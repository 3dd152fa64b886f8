"""An OAuth token endpoint that hands out short-lived, unsigned tokens for the secured broker."""

import base64
import contextlib
import http.server
import json
import ssl
import threading
import time
import urllib.parse

CLIENT_ID = "admin"
CLIENT_SECRET = "cl1ent-s3cret"
PROOFS = {"assertion", "client_assertion", "refresh_token", "password"}


class Issuer:
    def __init__(self, lifetime):
        self.lifetime = lifetime
        self.expiries = []
        self.requests = []  # the form or query of each, as a dict
        self.url = None

    def issue(self, _config=None):
        """A token and its expiry, as an `oauth_cb` returns them."""
        now = int(time.time())
        claims = {"sub": CLIENT_ID, "iat": now - 1, "exp": now + self.lifetime}
        self.expiries.append(claims["exp"])
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in [{"alg": "none"}, claims]]
        return "".join(part.decode().rstrip("=") + "." for part in parts), claims["exp"]


@contextlib.contextmanager
def start(lifetime, certificate=None):
    """Yield an `Issuer`. Given a PEM file with a key and its certificate, it speaks HTTPS.

    It takes the client's secret, any assertion, refresh token or password, or a GET as Azure's metadata service does.
    """
    issuer = Issuer(lifetime)
    expected = "Basic " + base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()

    class Endpoint(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.record_request(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.respond(self.headers["Authorization"] == expected or bool(form.keys() & PROOFS))

        def do_GET(self):
            self.record_request(self.path.partition("?")[2])
            self.respond(self.headers["Metadata"] == "true")

        def record_request(self, form):
            issuer.requests.append(dict(urllib.parse.parse_qsl(form)))
            return issuer.requests[-1]

        def respond(self, authorized):
            body = json.dumps(
                {"access_token": issuer.issue()[0]} if authorized else {"error": "invalid_client"}
            )
            self.send_response(200 if authorized else 401)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        issuer.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
