"""A client of Confluent's schema registry API. Its calls block, and its errors hold no credential.

confluent-kafka's `SchemaRegistryClient` (2.16) does not fit: it takes no `SSLContext` and no custom headers,
follows no redirect, and bounds neither its schema cache nor the size of a response.
"""

import base64
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit
from uuid import UUID

from guardian.errors import ConfigError, GuardianError
from guardian.text import printable

Headers = Mapping[str, str] | Callable[[], Mapping[str, str]]

_TIMEOUT = 10.0
_MAX_RESPONSE_BYTES = 8 * 2**20
_MAX_REFERENCES = 200
_LAST_ID = 2**31 - 1
_NAMES = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON Schema"}
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND_CODES = (40401, 40402, 40403)  # the API's own codes for no such subject, version and schema


class RegistryError(GuardianError):
    """The registry could not be reached, or its response cannot be used."""


class Unavailable(RegistryError):
    """The registry is down or overloaded, which may pass by itself."""


class _NoSuchPath(RegistryError):
    pass


class Schema(NamedTuple):
    """A schema to register. `references` are the schemas that it uses, by the names that it gives them."""

    text: str
    references: Mapping[str, "Schema"] = {}


class Id(NamedTuple):
    """Only newer registries have a `guid`. Unlike `number`, it is the same in every context."""

    number: int
    guid: UUID | None = None


class Entry(NamedTuple):
    """A registered schema. `references` has the texts of all that it needs, by name, in dependency order."""

    text: str
    references: dict[str, str]


class WrongFormat(ValueError):
    """The schema exists, and is of another format."""


class Registry:
    """It reads and writes the schemas of one format. `kind` is that format's `schemaType`."""

    def __init__(
        self,
        url: str,
        kind: str,
        auth: tuple[str, str] | None = None,
        headers: Headers | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._kind = kind
        self._format = {"format": "serialized"} if kind == "PROTOBUF" else {}
        self.url, url_auth = _split_credentials(url)
        if auth is not None and not (isinstance(auth, tuple | list) and list(map(type, auth)) == [str, str]):
            raise ConfigError("auth is a user and a password; give a bearer token in headers=")
        self._base_headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if auth := auth or url_auth:
            credentials = base64.b64encode(":".join(auth).encode()).decode()
            self._base_headers["Authorization"] = f"Basic {credentials}"
        self._headers = headers or {}
        self._tls = tls

    def by_id(self, schema_id: int | UUID, subject: str | None = None) -> Entry | None:
        """A number is unique only within a context, which the registry tells from `subject`."""
        if isinstance(schema_id, UUID):
            response = self._by_guid(schema_id)
        else:
            path = f"schemas/ids/{schema_id}"
            response = self._get(path, subject=subject) if subject else None
            response = response or self._get(path)  # The producer may name its subjects in another way.
        return response and self._entry(response, subject or "")

    def latest(self, subject: str) -> tuple[Id, Entry] | None:
        response = self._get(f"{_subject_path(subject)}/versions/latest")
        return response and (_id(response), self._entry(response, subject))

    def id_of(self, subject: str, schema: Schema, *, register: bool) -> Id:
        """Each reference has its own name as its subject, as with Confluent's serializers."""
        versions: dict[str, int] = {}

        def find(subject: str, schema: Schema, required_field: str) -> Any:
            body: dict[str, Any] = {"schema": schema.text}
            if self._kind != "AVRO":
                body["schemaType"] = self._kind
            for name, other in schema.references.items():
                home = _in_context_of(subject, name)
                if name not in versions:
                    versions[name] = find(home, other, "version")["version"]
                reference = {"name": name, "subject": home, "version": versions[name]}
                body.setdefault("references", []).append(reference)
            # Look it up first, so that read-only credentials work for an existing schema.
            path = _subject_path(subject)
            response = self._call(path, required_field, body)
            if not response and register:
                response = self._call(f"{path}/versions", "id", body)
                if response and required_field not in response:
                    response = self._call(path, required_field, body)
            if not response:
                raise self.error(f"does not have this schema under {subject!r}")
            return response

        return _id(find(subject, schema, "id"))

    def _by_guid(self, guid: UUID) -> Any:
        try:
            return self._get(f"schemas/guids/{guid}")
        except _NoSuchPath:
            # Either this registry has no GUIDs, or the URL is wrong. Only in the second case does this raise.
            self._get(f"schemas/ids/{_LAST_ID}")
            return None

    def _entry(self, response: Any, subject: str) -> Entry:
        if (kind := response.get("schemaType", "AVRO")) != self._kind:
            raise WrongFormat(f"it is {_NAMES.get(kind, kind)}, not {_NAMES[self._kind]}")
        seen: set[tuple[str, str, int]] = set()
        texts = {}

        def fetch_references(referrer: Any, parent: str) -> None:
            for reference in referrer.get("references") or ():
                subject = _in_context_of(referrer.get("subject") or parent, reference["subject"])
                key = name, _, version = reference["name"], subject, int(reference["version"])
                if key in seen:
                    continue
                seen.add(key)
                if len(seen) > _MAX_REFERENCES:
                    raise self.error(f"lists over {_MAX_REFERENCES} references for one schema")
                found = self._get(f"{_subject_path(subject)}/versions/{version}", deleted="true")
                if not found:
                    raise self.error(f"lacks version {version} of {subject}, which another schema refers to")
                fetch_references(found, subject)
                texts[name] = found["schema"]

        fetch_references(response, subject)
        return Entry(response["schema"], texts)

    def _get(self, path: str, **query: str) -> Any:
        return self._call(f"{path}?{urlencode(query | self._format)}".removesuffix("?"), "schema")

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
                raise self.error(f"refuses the schema: {str(message)[:500]}")
            case 401 | 403, _:
                raise self.error(f"refuses the credentials (HTTP {status}); check them and their rights")
            case _ if status == 429 or status >= 500:
                raise self.error(f"is unavailable (HTTP {status})", Unavailable)
        kind = _NoSuchPath if status in (400, 404, 405) else RegistryError
        raise self.error(f"gave a response that is not a registry's (HTTP {status}); check the URL", kind)

    def _send(self, path: str, body: object) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self.url}/{path}", json.dumps(body).encode() if body else None)
        try:
            custom = self._headers() if callable(self._headers) else self._headers
            for name, value in {**self._base_headers, **custom}.items():
                request.add_unredirected_header(name, value.strip())  # a redirect may lead to another host
        except Exception as error:  # its text may quote a token
            raise self.error(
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
            raise self.error(f"cannot be reached: {getattr(error, 'reason', error)}", Unavailable) from None
        except http.client.HTTPException:
            raise self.error("does not answer in HTTP; check the URL") from None
        except ValueError:
            raise self.error(
                "was not contacted: a header or the URL holds a character that HTTP forbids"
            ) from None

    def error(self, what: str, kind: type[RegistryError] = RegistryError) -> RegistryError:
        return kind(printable(f"the schema registry at {self.url} {what}"))


def _id(response: Any) -> Id:
    return Id(int(response["id"]), UUID(response["guid"]) if response.get("guid") else None)


def _in_context_of(parent: str, subject: str) -> str:
    """A subject outside the default context is `:.context:name`. A reference is in its parent's by default."""
    context = re.match(r":\.[^:]*:", parent)
    return context[0] + subject if context and not subject.startswith(":.") else subject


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
