"""A client of Confluent's schema registry API. Its calls block, and its errors hold no credential.

confluent-kafka's `SchemaRegistryClient` (2.16) does not fit: it takes no `SSLContext` and no custom headers,
follows no redirect, and bounds neither its schema cache nor the size of a response.
"""

import base64
import http.client
import json
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from guardian.errors import ConfigError, GuardianError
from guardian.text import printable

Headers = Mapping[str, str] | Callable[[], Mapping[str, str]]

_TIMEOUT = 10.0
_MAX_RESPONSE_BYTES = 8 * 2**20
_MAX_REFERENCES = 200
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND_CODES = (40401, 40402, 40403)  # the API's own codes for no such subject, version and schema


class RegistryError(GuardianError):
    """The registry could not be reached, or its response cannot be used."""


class Entry(NamedTuple):
    """A registered schema. `references` has the texts of the schemas that it needs, in dependency order."""

    id: int
    kind: str
    text: str
    references: list[str]


class Registry:
    def __init__(
        self, url: str, auth: tuple[str, str] | None, headers: Headers | None, tls: ssl.SSLContext | None
    ) -> None:
        self.url, url_auth = _split_credentials(url)
        if auth is not None and not (isinstance(auth, tuple | list) and list(map(type, auth)) == [str, str]):
            raise ConfigError("auth is a user and a password; give a bearer token in headers=")
        self._base_headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if auth := auth or url_auth:
            credentials = base64.b64encode(":".join(auth).encode()).decode()
            self._base_headers["Authorization"] = f"Basic {credentials}"
        self._headers = headers or {}
        self._tls = tls

    def by_id(self, schema_id: int) -> Entry | None:
        response = self._call(f"schemas/ids/{schema_id}", "schema")
        return response and self._entry(schema_id, response)

    def latest(self, subject: str) -> Entry | None:
        response = self._call(f"{_subject_path(subject)}/versions/latest", "schema")
        return response and self._entry(response["id"], response)

    def id_of(self, subject: str, schema: Any, *, register: bool) -> int | None:
        """Look the schema up before registering it, so that read-only credentials work for an existing one."""
        body = {"schema": json.dumps(schema)}
        response = self._call(_subject_path(subject), "id", body)
        if not response and register:
            response = self._call(f"{_subject_path(subject)}/versions", "id", body)
        return int(response["id"]) if response else None

    def _entry(self, schema_id: int, response: Any) -> Entry:
        seen: set[tuple[str, int]] = set()
        texts = []

        def fetch_references(referrer: Any) -> None:
            for reference in referrer.get("references") or ():
                subject, version = key = reference["subject"], int(reference["version"])
                if key in seen:
                    continue
                seen.add(key)
                if len(seen) > _MAX_REFERENCES:
                    raise self._error(f"lists over {_MAX_REFERENCES} references for schema {schema_id}")
                found = self._call(f"{_subject_path(subject)}/versions/{version}?deleted=true", "schema")
                if not found:
                    raise self._error(
                        f"lacks version {version} of {subject}, which schema {schema_id} refers to"
                    )
                fetch_references(found)
                texts.append(found["schema"])

        fetch_references(response)
        return Entry(schema_id, response.get("schemaType", "AVRO"), response["schema"], texts)

    def _call(self, path: str, required_field: str, body: object = None) -> Any:
        """The response's JSON, or None for one of the registry's own "not found" errors."""
        status, content = self._send(path, body)
        try:
            response = json.loads(content)
        except ValueError:
            response = None
        match status, response:
            case 200, dict() if required_field in response:
                return response
            case 404, {"error_code": code} if code in _NOT_FOUND_CODES:
                return None
            case 409 | 422, {"message": message}:
                raise self._error(f"refuses the schema: {str(message)[:500]}")
            case 401 | 403, _:
                raise self._error(f"refuses the credentials (HTTP {status}); check them and their rights")
            case _ if status == 429 or status >= 500:
                raise self._error(f"is unavailable (HTTP {status})")
        raise self._error(f"gave a response that is not a registry's (HTTP {status}); check the URL")

    def _send(self, path: str, body: object) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self.url}/{path}", json.dumps(body).encode() if body else None)
        try:
            custom = self._headers() if callable(self._headers) else self._headers
            for name, value in {**self._base_headers, **custom}.items():
                request.add_unredirected_header(name, value.strip())  # a redirect may lead to another host
        except Exception as error:  # its text may quote a token
            raise self._error(
                f"was not contacted: getting the headers raised {type(error).__name__}"
            ) from None
        try:
            try:
                response = urllib.request.urlopen(request, timeout=_TIMEOUT, context=self._tls)
            except urllib.error.HTTPError as http_error:
                response = http_error
            with response:
                return response.status, response.read(_MAX_RESPONSE_BYTES)
        except OSError as error:
            raise self._error(f"cannot be reached: {getattr(error, 'reason', error)}") from None
        except http.client.HTTPException:
            raise self._error("does not answer in HTTP; check the URL") from None
        except ValueError:
            raise self._error(
                "was not contacted: a header or the URL holds a character that HTTP forbids"
            ) from None

    def _error(self, what: str) -> RegistryError:
        return RegistryError(printable(f"the schema registry at {self.url} {what}"))


def _subject_path(subject: str) -> str:
    return f"subjects/{quote(subject, safe='')}"


def _split_credentials(url: str) -> tuple[str, tuple[str, str] | None]:
    """Return the URL without its credentials, and the credentials. An error never quotes the URL."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.path or "://" in url.partition("://")[2]:
        raise ConfigError(
            "registry is one URL, such as https://registry:8081; percent-encode a password that is part of it"
        )
    auth = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}", auth
