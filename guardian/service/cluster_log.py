"""Logging for the parts that run once for each cluster."""

import logging
import time
from collections.abc import MutableMapping
from typing import Any

from guardian.text import printable

ERROR_TTL = 15.0
MAX_ERRORS = 100


class ClusterLog(logging.LoggerAdapter[logging.Logger]):
    """Starts each line with the cluster's name, if it has one."""

    def __init__(self, logger: str, cluster: str | None) -> None:
        super().__init__(logging.getLogger(logger))
        self._prefix = f"Cluster {cluster}: " if cluster else ""

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        return f"{self._prefix}{msg}", kwargs


class RecentErrors:
    """An error is listed for `ttl` after it last happened, and logged once while listed. One thread adds."""

    def __init__(self, log: ClusterLog, part: str, ttl: float = ERROR_TTL) -> None:
        self._log, self._part, self._ttl = log, part, ttl
        self._seen: dict[str, float] = {}  # Other threads read it: never mutate.

    def add(self, error: str) -> None:
        listed = self.listed()
        if error in listed or len(listed) < MAX_ERRORS:
            if error not in listed:
                self._log.warning("%s: %s", self._part, printable(error))
            self._seen = {known: self._seen[known] for known in listed} | {error: time.monotonic()}

    def listed(self) -> list[str]:
        now = time.monotonic()
        return [error for error, seen in self._seen.items() if now - seen < self._ttl]
