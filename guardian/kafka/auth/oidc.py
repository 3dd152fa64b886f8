"""Gets tokens from an OAuth token endpoint, with the requests of librdkafka's `oidc` method, or of Java clients."""

import json
import re
import time
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.parse import quote_plus, unquote, urlencode, urlsplit

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.auth import jwt, tls
from guardian.kafka.files import read_text
from guardian.kafka.oauth_properties import ENDPOINT, JWT_BEARER, has_client_assertion
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings, flag, required, text, unsupported
from guardian.text import printable

_MAX_RESPONSE_BYTES = 1_000_000
_CLIENT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_SECRET_FIELDS = ("assertion", "client_assertion", "refresh_token", "password")
_AZURE_IMDS = "http://169.254.169.254/metadata/identity/oauth2/token"
_URL = re.compile(r"https?://(?P<host>[\w.:\[\]-]+)([/?][!-~]*)?", re.ASCII | re.IGNORECASE)
_MAX_LIFETIME = "oauth.max.token.expiry.seconds"
_METADATA = "sasl.oauthbearer.metadata.authentication.type"


def callback(settings: Settings) -> Callable[[str | None], tuple[str, float, str, dict[str, str]]]:
    """An `oauth_cb` that gives the token that the settings hold or name, or else asks their endpoint."""
    if (url := text(settings, ENDPOINT)).startswith("file:"):
        settings = {"oauth.access.token.location": unquote(urlsplit(url).path)} | settings
    given = _given(settings, "oauth.access.token")
    fetch = partial(_given_token, settings) if given else TokenEndpoint(settings).fetch
    _max_lifetime(settings)  # Refuse a bad one at the start.

    def oauth_cb(_config: str | None) -> tuple[str, float, str, dict[str, str]]:
        token = fetch()
        return token.value, token.expires, "", dict(each.partition("=")[::2] for each in token.extensions)

    return oauth_cb


class TokenEndpoint:
    def __init__(self, settings: Settings, timeout: float = 10.0) -> None:
        self._settings = settings
        self._timeout = timeout
        self._scope = text(settings, "sasl.oauthbearer.scope")
        metadata = text(settings, _METADATA, "none").lower()
        if metadata not in ("none", "azure_imds"):
            raise unsupported(f"{_METADATA}={metadata}", "pass an oauth_cb function in code")
        self._azure = metadata == "azure_imds"
        self._url = _azure_url(settings) if self._azure else required(settings, ENDPOINT)
        if not (url := _URL.fullmatch(self._url)):
            raise ConfigError(f"{ENDPOINT} must read https://HOST/PATH, with no user name or spaces in it")
        self._host = url["host"]

        grant = text(settings, "sasl.oauthbearer.grant.type").lower()
        self._uses_assertion = not self._azure and grant == JWT_BEARER
        if not self._azure:
            self._form()  # Refuse bad settings at the start.

        https = tls.context_with_cas(settings, "https")
        https.check_hostname = settings.get("oauth.ssl.endpoint.identification.algorithm") != ""
        # Without the default handlers, no redirect can send the credentials on to another host.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=https))
        if not self._azure:
            self._opener.add_handler(request.ProxyHandler())

    def fetch(self) -> jwt.Token:
        headers = {"Accept": "application/json", "User-Agent": "guardian"}
        if self._azure:
            response = self._request(headers | {"Metadata": "true"}, None, [])
        else:
            form, basic = self._form()
            body = urlencode({name: value for name, value in form.items() if value})
            if self._scope and "scope" not in form:
                # librdkafka does not escape this scope, so users give it escaped already.
                body += f"&scope={self._scope}"
            if basic:
                headers["Authorization"] = f"Basic {basic}"
            secrets = [form.get(name, "") for name in _SECRET_FIELDS]
            response = self._request(headers, body.encode(), [basic, *secrets, *map(quote_plus, secrets)])

        # Google answers an assertion with an `id_token`.
        for name in ("access_token", "id_token") if self._uses_assertion else ("access_token",):
            if token := _token(self._settings, response.get(name), response.get("expires_in")):
                return token
        raise GuardianError(
            f"the response from {self._host} has no access_token that is a JWT with an expiry"
        )

    def _form(self) -> tuple[dict[str, str], str]:
        """The request's fields, and its Basic credentials if it has any. Files are read again each time."""
        settings = self._settings
        if self._uses_assertion:
            return {"grant_type": JWT_BEARER, "assertion": jwt.assertion(settings), "scope": self._scope}, ""

        form = {"grant_type": "client_credentials", "audience": text(settings, "oauth.audience")}
        if refresh_token := _given(settings, "oauth.refresh.token"):
            form |= {"grant_type": "refresh_token", "refresh_token": refresh_token}
        elif user := text(settings, "oauth.password.grant.username"):
            password = required(settings, "oauth.password.grant.password")
            form |= {"grant_type": "password", "username": user, "password": password}

        if has_client_assertion(settings):
            return form | {
                "client_id": _client_credential(settings, "id", text),
                "client_assertion": text(settings, "oauth.client.assertion") or jwt.assertion(settings),
                "client_assertion_type": text(settings, "oauth.client.assertion.type", _CLIENT_ASSERTION),
                "scope": self._scope,
            }, ""
        client = _client_credential(settings, "id", required)
        secret = _client_credential(
            settings, "secret", required if form["grant_type"] == "client_credentials" else text
        )
        if not secret:  # A public client.
            return form | {"client_id": client}, ""
        if flag(settings, "sasl.oauthbearer.header.urlencode"):
            client, secret, form["scope"] = quote_plus(client), quote_plus(secret), self._scope
        return form, b64encode(f"{client}:{secret}".encode()).decode()

    def _request(self, headers: dict[str, str], body: bytes | None, secrets: list[str]) -> dict[str, Any]:
        """The endpoint's JSON. `secrets` are redacted from the error, in case the endpoint quotes them."""
        try:
            with self._opener.open(request.Request(self._url, body, headers), timeout=self._timeout) as reply:
                status, response = reply.status, _json_object(reply.read(_MAX_RESPONSE_BYTES))
        except OSError as error:
            raise GuardianError(f"cannot reach {self._host}: {getattr(error, 'reason', error)}") from None
        except (HTTPException, ValueError) as error:
            # Their text may quote the response, or a proxy's password.
            raise GuardianError(f"the request to {self._host} failed: {type(error).__name__}") from None
        if status // 100 != 2:
            reason = " ".join(str(response[key]) for key in ("error", "error_description") if key in response)
            reason = redact(reason, self._settings | {f"secret.{n}": each for n, each in enumerate(secrets)})
            raise GuardianError(f"{self._host} answered HTTP {status} {printable(reason[:300])}".rstrip())
        return response


def _given(settings: Settings, name: str) -> str:
    """A token from the file at `NAME.location`, or else the value of `NAME`."""
    path = text(settings, f"{name}.location")
    return read_text(path).strip() if path else text(settings, name)


def _given_token(settings: Settings) -> jwt.Token:
    if token := _token(settings, _given(settings, "oauth.access.token"), _max_lifetime(settings) or 3600):
        return token
    raise GuardianError("the access token is not a JWT with an expiry")


def _token(settings: Settings, value: object, lifetime: object) -> jwt.Token | None:
    """None if its expiry is unknown. `lifetime` counts only if the settings say that tokens are not JWTs."""
    expires = jwt.expiry(value)
    if not flag(settings, "oauth.access.token.is.jwt", default=True) and str(lifetime).isdecimal():
        expires = time.time() + int(str(lifetime))
    if not (value and expires):
        return None
    if longest := _max_lifetime(settings):
        expires = min(expires, time.time() + longest)
    # Commas separate the extensions, unless a backslash precedes them.
    listed = re.findall(r"(?:\\.|[^,\\])+", text(settings, "sasl.oauthbearer.extensions"))
    return jwt.Token(
        str(value), expires, [re.sub(r"\\(.)", r"\1", each.strip()) for each in listed if each.strip()]
    )


def _max_lifetime(settings: Settings) -> int:
    """0 if there is none."""
    try:
        return max(0, int(text(settings, _MAX_LIFETIME, "0")))
    except ValueError:
        raise ConfigError(f"{_MAX_LIFETIME} must be a whole number") from None


def _client_credential(settings: Settings, part: str, read: Callable[[Settings, str], str]) -> str:
    alias = text(settings, f"sasl.oauthbearer.client.credentials.client.{part}")
    return alias or read(settings, f"sasl.oauthbearer.client.{part}")


def _azure_url(settings: Settings) -> str:
    query = re.search(r"(?:^|,)\s*query=([^,]+)", text(settings, "sasl.oauthbearer.config"))
    if not query:
        return required(settings, ENDPOINT)
    url = text(settings, ENDPOINT, _AZURE_IMDS)
    return f"{url}{'&' if '?' in url else '?'}{query[1].strip()}"


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        return {}
