"""A client of a running watcher's JSON API. It needs no Kafka credentials."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from guardian.errors import ConfigError, GuardianError
from guardian.watch.readings import Report
from guardian.watch.report_json import from_json
from guardian.watch.scope import Names

_TIMEOUT = 10.0
_MAX_BYTES = 512 * 2**20


class WatcherClient:
    def __init__(self, url: str, excluded_groups: Names = (), excluded_topics: Names = ()) -> None:
        """The excluded groups and topics are left out of every report."""
        self._excluded = {"exclude": excluded_groups, "exclude_topic": excluded_topics}
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or "@" in parts.netloc:  # The message omits the URL, which may hold a password.
            raise ConfigError("--watcher takes a URL such as http://localhost:9308, with no user or password")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/metrics')}"

    def report(
        self, groups: Names = (), topics: Names = (), *, partitions: bool = True, history: int = 0
    ) -> Report:
        query = {"group": groups, "topic": topics, "partitions": str(partitions).lower(), "history": history}
        body = self._get(f"/api/v1/groups?{urlencode(query | self._excluded, doseq=True)}")
        try:
            return from_json(body)
        except ValueError:
            raise self._not_a_watcher() from None

    def throttle(self) -> dict[str, Any]:
        body = self._get("/api/v1/throttle")
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError):
            raise self._not_a_watcher() from None

    def _get(self, path: str) -> bytes:
        try:
            with urlopen(self.url + path, timeout=_TIMEOUT) as response:
                return bytes(response.read(_MAX_BYTES))
        except HTTPError as error:
            try:
                why = json.loads(error.read(10_000))["error"]
            except (ValueError, KeyError, TypeError):
                raise self._not_a_watcher(f" (HTTP {error.code})") from None
            raise GuardianError(f"the watcher at {self.url} returned an error: {why}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            why = getattr(cause, "strerror", None) or cause
            raise GuardianError(f"cannot reach the watcher at {self.url}: {why}") from None

    def _not_a_watcher(self, detail: str = "") -> GuardianError:
        return GuardianError(f"{self.url} does not answer as `guardian watch` does{detail}")
