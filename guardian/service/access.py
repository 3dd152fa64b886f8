"""The password and the TLS certificate of the watcher's server."""

import base64
import hmac
import logging
import re
import ssl
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from guardian.errors import ConfigError
from guardian.kafka.files import read_text
from guardian.kafka.secrets import current, resolve

log = logging.getLogger("guardian.watch")

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Guardian", charset="UTF-8"'}


class Password:
    """HTTP Basic authentication, with any user name. With no password, every request is allowed."""

    def __init__(self, setting: str | None) -> None:
        if re.fullmatch(r"\$\{\w+\}|\$[A-Z_]+", setting or ""):  # Else the variable's name is the password.
            raise ConfigError("password: to take it from a variable, write ${env:NAME}")
        self._password = None if setting is None else resolve("password", setting)
        if self._password == "":
            raise ConfigError("password is empty; give one, or leave the key out")

    def allows(self, headers: Headers) -> bool:
        if self._password is None:
            return True
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        try:
            given = base64.b64decode(encoded).partition(b":")[2]
        except ValueError:
            return False
        expected = current(self._password).encode(errors="surrogateescape")
        return scheme.lower() == "basic" and hmac.compare_digest(given, expected)


class RequirePassword:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, password: Password, open_paths: Collection[str]) -> None:
        self._app, self._password, self._open_paths = app, password, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["path"] in self._open_paths or self._password.allows(Headers(scope=scope))
        app = self._app if allowed else JSONResponse({"error": "a password is needed"}, 401, _CHALLENGE)
        await app(scope, receive, send)


class Tls(BaseModel):
    """`tls:` in the watcher's file: the paths of two PEM files."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cert: str
    key: str | None = None  # None if the key is in the certificate's file.


class Certificate:
    """`context` serves what the files hold at each handshake, so that a renewed certificate needs no restart."""

    def __init__(self, files: Tls) -> None:
        if any("-----BEGIN" in path for path in (files.cert, files.key or "")):  # Errors quote a path.
            raise ConfigError("tls: cert and key take the paths of files, not their content")
        self._paths = [Path(path).expanduser() for path in (files.cert, files.key or files.cert)]
        self._content = self._read()
        self.context = self._latest = self._load()
        self.context.sni_callback = self._on_handshake

    def _read(self) -> list[str]:
        try:
            return [read_text(path) for path in self._paths]
        except ConfigError as error:
            raise ConfigError(f"tls: {error}") from None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        cert, key = self._paths
        try:
            context.load_cert_chain(cert, key, password="")  # With none, OpenSSL would ask on the terminal.
        except OSError:
            why = f"{cert} must hold a PEM certificate, and {key} that certificate's key, not encrypted"
            raise ConfigError(f"tls: {why}") from None
        return context

    def _on_handshake(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        try:
            content = self._read()
        except ConfigError:  # As while the files are replaced.
            content = self._content
        if content != self._content:
            self._content = content
            try:
                self._latest = self._load()
            except ConfigError as error:
                log.warning("The previous certificate stays in use: %s", error)
        connection.context = self._latest
