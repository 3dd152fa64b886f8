"""The OAUTHBEARER login (RFC 7628), with one token for all connections, which is renewed before it expires."""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from guardian.errors import GuardianError
from guardian.kafka.auth import jwt
from guardian.kafka.auth.jwt import Token
from guardian.kafka.logs import TokenCallback
from guardian.kafka.settings import Settings, text
from guardian.text import printable

RETRY_AFTER = 5.0  # The minimum time between a failure and the next request for a token.
_LOCK_TIMEOUT = 30.0  # Limits the wait for another thread's token request, since an `oauth_cb` may hang.
_TOKEN = re.compile(r"[!-~]+")
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[ -~\t\r\n]*")


class OAuthBearer:
    """A broker ends a session when its token expires. So a token is renewed at 50% of its lifetime. If
    renewal fails, the old token is used until 90%."""

    name = "OAUTHBEARER"

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._fetch, self._clock = _token_source(settings), clock
        self._lock = threading.Lock()
        self._token: Token | None = None
        self._failure = ""
        self._renew_at = self._usable_until = -math.inf

    def authenticate(self, host: str, exchange: Callable[[bytes], bytes]) -> None:
        token = self._current()
        fields = ["n,,", f"auth=Bearer {token.value}", *token.extensions, "", ""]
        if rejection := exchange("\x01".join(fields).encode()):
            # The token may have been revoked, so renew it soon.
            self._renew_at = min(self._renew_at, self._clock() + RETRY_AFTER)
            with suppress(GuardianError, OSError):
                exchange(b"\x01")  # The broker awaits this acknowledgement, and then fails the login.
            reason = rejection.decode(errors="replace").replace(token.value, "***")
            raise GuardianError(f"the broker refused the OAuth token: {printable(reason[:300])}")

    def _current(self) -> Token:
        if not self._lock.acquire(timeout=_LOCK_TIMEOUT):
            raise GuardianError(f"cannot get an OAuth token: no answer in {_LOCK_TIMEOUT:g} s")
        try:
            if self._clock() >= self._renew_at and (token := self._renew()):
                return token
            if self._token is None or self._clock() >= self._usable_until:
                raise GuardianError(self._failure)
            return self._token
        finally:
            self._lock.release()

    def _renew(self) -> Token | None:
        try:
            token = self._fetch()
            now = self._clock()
            _check(token, now)
        except GuardianError as error:
            self._failure = f"cannot get an OAuth token: {error}"
            self._renew_at = self._clock() + RETRY_AFTER
            return None
        lifetime = token.expires - now
        self._token, self._renew_at, self._usable_until = token, now + 0.5 * lifetime, now + 0.9 * lifetime
        self._failure = "cannot get an OAuth token that lasts long enough to log in"
        return token


def _check(token: Token, now: float) -> None:
    if not _TOKEN.fullmatch(token.value):
        raise GuardianError("the token is empty, or holds spaces or characters that are not ASCII")
    if not token.expires > now:
        raise GuardianError(
            "the token has already expired; check the clock, and that its expiry is a Unix time"
        )
    if not all(map(_EXTENSION.fullmatch, token.extensions)):
        raise GuardianError("each SASL extension must be NAME=VALUE in ASCII, with only letters in its name")


def _token_source(settings: Settings) -> Callable[[], Token]:
    if settings.get("oauth_cb"):
        return partial(
            _from_callback, TokenCallback(settings), text(settings, "sasl.oauthbearer.config") or None
        )
    if text(settings, "sasl.oauthbearer.method").lower() == "oidc":
        from guardian.kafka.auth.oidc import TokenEndpoint  # imports an HTTP client

        return TokenEndpoint(settings).fetch
    return jwt.Unsecured(settings).issue


def _from_callback(callback: TokenCallback, config: str | None) -> Token:
    try:
        result = callback.fetch(config)
    except Exception:
        raise GuardianError(str(callback.failure).removeprefix("cannot get an OAuth token: ")) from None
    with suppress(TypeError, ValueError):
        match result:
            case (str(value), expires) | (str(value), expires, str()):
                return Token(value, float(expires))
            case (str(value), expires, str(), dict(extensions)):
                return Token(value, float(expires), [f"{name}={each}" for name, each in extensions.items()])
    raise GuardianError("oauth_cb must return (token, expiry) or (token, expiry, principal, extensions)")
