"""Gets tokens from an OAuth token endpoint, with the same requests as librdkafka's `oidc` method."""

import json
import re
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.parse import urlencode

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.auth import jwt, tls
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings, required, text, unsupported
from guardian.text import printable

_MAX_RESPONSE_BYTES = 1_000_000
_JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_AZURE_IMDS = "http://169.254.169.254/metadata/identity/oauth2/token"
_URL = re.compile(r"https?://(?P<host>[\w.:\[\]-]+)([/?][!-~]*)?", re.ASCII | re.IGNORECASE)
_ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
_METADATA = "sasl.oauthbearer.metadata.authentication.type"


class TokenEndpoint:
    def __init__(self, settings: Settings, timeout: float = 10.0) -> None:
        self._settings = settings
        self._timeout = timeout
        self._scope = text(settings, "sasl.oauthbearer.scope")
        # Commas separate the extensions, unless a backslash precedes them.
        extensions = re.findall(r"(?:\\.|[^,\\])+", text(settings, "sasl.oauthbearer.extensions"))
        self._extensions = [re.sub(r"\\(.)", r"\1", each.strip()) for each in extensions if each.strip()]

        metadata = text(settings, _METADATA, "none").lower()
        if metadata not in ("none", "azure_imds"):
            raise unsupported(f"{_METADATA}={metadata}", "pass an oauth_cb function in code")
        self._azure = metadata == "azure_imds"
        self._url = _azure_url(settings) if self._azure else required(settings, _ENDPOINT)
        if not (url := _URL.fullmatch(self._url)):
            raise ConfigError(f"{_ENDPOINT} must read https://HOST/PATH, with no user name or spaces in it")
        self._host = url["host"]

        grant = text(settings, "sasl.oauthbearer.grant.type").lower()
        self._uses_assertion = not self._azure and grant == _JWT_BEARER
        if self._uses_assertion:
            jwt.assertion(settings)  # Refuse bad settings at the start.
        elif not self._azure:
            credentials = f"{_client_credential(settings, 'id')}:{_client_credential(settings, 'secret')}"
            self._basic = b64encode(credentials.encode()).decode()

        # Without the default handlers, no redirect can send the credentials on to another host.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=tls.context_with_cas(settings, "https")))
        if not self._azure:
            self._opener.add_handler(request.ProxyHandler())

    def fetch(self) -> jwt.Token:
        headers = {"Accept": "application/json", "User-Agent": "guardian"}
        if self._azure:
            response = self._request(headers | {"Metadata": "true"}, None, "")
        elif self._uses_assertion:
            assertion = jwt.assertion(self._settings)
            form = {"grant_type": _JWT_BEARER, "assertion": assertion, "scope": self._scope}
            body = urlencode({name: value for name, value in form.items() if value})
            response = self._request(headers, body.encode(), assertion)
        else:
            # librdkafka does not escape this scope, so users give it escaped already.
            body = "grant_type=client_credentials" + (f"&scope={self._scope}" if self._scope else "")
            headers["Authorization"] = f"Basic {self._basic}"
            response = self._request(headers, body.encode(), self._basic)

        # Google answers an assertion with an `id_token`.
        for name in ("access_token", "id_token") if self._uses_assertion else ("access_token",):
            if expires := jwt.expiry(response.get(name)):
                return jwt.Token(str(response[name]), expires, self._extensions)
        raise GuardianError(
            f"the response from {self._host} has no access_token that is a JWT with an expiry"
        )

    def _request(self, headers: dict[str, str], body: bytes | None, credential: str) -> dict[str, Any]:
        """The endpoint's JSON. `credential` is redacted from the error, in case the endpoint quotes it."""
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
            reason = redact(reason, self._settings | {"secret": credential})
            raise GuardianError(f"{self._host} answered HTTP {status} {printable(reason[:300])}".rstrip())
        return response


def _client_credential(settings: Settings, part: str) -> str:
    alias = text(settings, f"sasl.oauthbearer.client.credentials.client.{part}")
    return alias or required(settings, f"sasl.oauthbearer.client.{part}")


def _azure_url(settings: Settings) -> str:
    query = re.search(r"(?:^|,)\s*query=([^,]+)", text(settings, "sasl.oauthbearer.config"))
    if not query:
        return required(settings, _ENDPOINT)
    url = text(settings, _ENDPOINT, _AZURE_IMDS)
    return f"{url}{'&' if '?' in url else '?'}{query[1].strip()}"


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        return {}
