"""What a client has to say, passed to `logging` without secrets, control characters or floods."""

import logging
import time
from collections.abc import Callable
from typing import Any

from guardian.kafka.secrets import conceal
from guardian.kafka.settings import Settings
from guardian.text import printable

log = logging.getLogger("guardian.librdkafka")

REPEAT_AFTER = 10.0
MOST_LINES = 64


class ClientLogger:
    """A client's `logger`. In an outage librdkafka repeats itself many times a second, so in each period
    a line passes once, and at most MOST_LINES do. Debug lines all pass."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._settings = {name: value for name, value in settings.items() if isinstance(value, str)}
        self._said: set[str] = set()
        self._period_ends = 0.0

    def log(self, level: int, template: str, *values: str) -> None:
        line = template % values
        if log.isEnabledFor(level) and (level <= logging.DEBUG or self._is_news(line)):
            log.log(level, "%s", printable(conceal(line, self._settings)))

    def _is_news(self, line: str) -> bool:
        if (now := self._clock()) >= self._period_ends:
            self._said, self._period_ends = set(), now + REPEAT_AFTER
        gist = line.partition(" (after ")[0]
        if gist in self._said or len(self._said) >= MOST_LINES:
            return False
        self._said.add(gist)
        return True


class TokenCallback:
    """Calls an `oauth_cb`, and logs and keeps the cause of its failure, which confluent-kafka would drop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = dict(settings)
        self.failure: str | None = None

    def fetch(self, config: str | None) -> Any:
        try:
            return self._settings["oauth_cb"](config)
        except Exception as error:
            cause = conceal(f"{type(error).__name__}: {error}", self._settings)
            self.failure = f"cannot get an OAuth token: {printable(cause)}"
            log.error("%s", self.failure)
            raise
