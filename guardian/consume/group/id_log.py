"""Learns which topic librdkafka fetches from. Only its debug log tells.

When a topic is made again, librdkafka takes up the new id and fetches on at the old offset. It logs the id before
it uses it, and the log shares a queue with the records, so the line always comes before the first of them.
"""

import base64
import logging
import re
from collections.abc import Callable
from uuid import UUID

from guardian.kafka.logs import ClientLogger
from guardian.kafka.settings import Settings

_NEW_ID = re.compile(r"Topic (\S+) changed id from \S+ to (\S{22})$")
_LEVELS = 50, 50, 50, 40, 30, 20, 20, 10  # For each `log_level`, which `debug` overrides.


class IdLog:
    """A client's logger. It passes every line on, except those that the user's own settings would hide."""

    def __init__(self, settings: Settings, on_id: Callable[[str, UUID], None]) -> None:
        self._on_id = on_id
        self._logger = settings.get("logger") or ClientLogger(settings)
        self._debug = settings.get("debug")
        self._least_level = logging.DEBUG if self._debug else _LEVELS[int(settings.get("log_level", 6))]

    @property
    def settings(self) -> Settings:
        return {"logger": self, "debug": f"{self._debug},metadata" if self._debug else "metadata"}

    def log(self, level: int, template: str, facility: str, client: str, line: str) -> None:
        if (found := _NEW_ID.search(line)) and any(number := base64.urlsafe_b64decode(found[2] + "==")):
            self._on_id(found[1], UUID(bytes=number))
        if level >= self._least_level:
            self._logger.log(level, template, facility, client, line)
