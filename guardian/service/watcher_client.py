"""A client of a running watcher's JSON API. It needs no Kafka credentials."""

import base64
import json
import os
import ssl
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import Request, urlopen

from guardian.errors import ConfigError, GuardianError
from guardian.watch.readings import Report
from guardian.watch.report_json import from_json
from guardian.watch.scope import Names

_TIMEOUT = 10.0
_MAX_BYTES = 512 * 2**20


class WatcherClient:
    def __init__(self, url: str, excluded_groups: Names = (), excluded_topics: Names = ()) -> None:
        """`url` may end in `?cluster=NAME`, as a link to the page does. What is excluded is in no report.

        The password and the certificate authority come from the environment, which no process list shows.
        """
        self._excluded = {"exclude": excluded_groups, "exclude_topic": excluded_topics}
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or "@" in parts.netloc:  # The message omits the URL, which may hold a password.
            raise ConfigError(
                "--watcher takes a URL such as http://localhost:9308, with no user or password; "
                "a password goes in GUARDIAN_WATCHER_PASSWORD"
            )
        self.cluster = parse_qs(parts.query).get("cluster", [None])[-1]
        self._password = os.environ.get("GUARDIAN_WATCHER_PASSWORD", "").rstrip("\r\n")
        self._tls = _trusting(os.environ.get("GUARDIAN_WATCHER_CA")) if parts.scheme == "https" else None
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/metrics')}"

    def report(
        self, groups: Names = (), topics: Names = (), *, partitions: bool = True, history: int = 0
    ) -> Report:
        query = {"group": groups, "topic": topics, "partitions": str(partitions).lower(), "history": history}
        body = self._fetch("/api/v1/groups", query | self._excluded)
        try:
            return from_json(body)
        except ValueError:
            raise self._not_a_watcher() from None

    def throttle(self) -> dict[str, Any]:
        return self.get("/api/v1/throttle", {})

    def get(self, path: str, query: Mapping[str, Any]) -> dict[str, Any]:
        """A JSON object from the API. A list in `query` repeats its parameter."""
        body = self._fetch(path, query)
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError):
            raise self._not_a_watcher() from None

    def _fetch(self, path: str, query: Mapping[str, Any]) -> bytes:
        cluster = {"cluster": self.cluster} if self.cluster else {}
        request = Request(f"{self.url}{path}?{urlencode({**query, **cluster}, doseq=True)}".removesuffix("?"))
        if self._password:
            login = base64.b64encode(b"guardian:" + os.fsencode(self._password)).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")  # It goes to no other address.
        try:
            with urlopen(request, timeout=_TIMEOUT, context=self._tls) as response:
                return bytes(response.read(_MAX_BYTES))
        except HTTPError as error:
            raise self._refusal(error) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise GuardianError(f"cannot reach the watcher at {self.url}: {self._explain(cause)}") from None

    def _refusal(self, error: HTTPError) -> GuardianError:
        watcher = f"the watcher at {self.url}"
        if error.code == 401:
            problem = "refused the password in" if self._password else "needs a password; put it in"
            return GuardianError(f"{watcher} {problem} GUARDIAN_WATCHER_PASSWORD")
        try:
            answer = json.loads(error.read(10_000))
            if "clusters" in answer and not self.cluster:
                return GuardianError(
                    f"{watcher} has several clusters; add --cluster with one of {', '.join(answer['clusters'])}"
                )
            return GuardianError(f"{watcher} returned an error: {answer['error']}")
        except (ValueError, KeyError, TypeError):
            return self._not_a_watcher(f" (HTTP {error.code})")

    def _explain(self, cause: object) -> str:
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = cause.verify_message.rstrip(".")
            return (
                f"its certificate is not trusted: {why}; GUARDIAN_WATCHER_CA can name a file of authorities"
            )
        if isinstance(cause, ssl.SSLError):
            return "it does not speak TLS; try http://"
        if isinstance(cause, ConnectionResetError) and not self._tls:
            return "it closed the connection; if it has `tls`, use https://"
        return str(getattr(cause, "strerror", None) or cause)

    def _not_a_watcher(self, detail: str = "") -> GuardianError:
        return GuardianError(f"{self.url} does not answer as `guardian watch` does{detail}")


def _trusting(authorities: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authorities or None)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"GUARDIAN_WATCHER_CA: cannot read {authorities}: {why}") from None
    context.verify_flags &= (
        ~ssl.VERIFY_X509_STRICT
    )  # Since Python 3.13 it refuses what curl and browsers accept.
    return context
