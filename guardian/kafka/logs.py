"""Passes a Kafka client's log lines and OAuth failures to `logging`, redacted and rate-limited."""

import logging
import time
from typing import Any

from guardian.clock import Clock
from guardian.errors import GuardianError
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings
from guardian.logs import RateLimitedLog
from guardian.text import printable

log = logging.getLogger("guardian.librdkafka")


class ClientLogger:
    """A client's `logger`. In an outage librdkafka repeats a line many times a second, so each distinct line
    is rate-limited. Debug lines are not."""

    def __init__(self, settings: Settings, clock: Clock = time.monotonic) -> None:
        self._settings = {name: value for name, value in settings.items() if isinstance(value, str)}
        self._rate_limited = RateLimitedLog(log, clock=clock)

    def log(self, level: int, template: str, *values: str) -> None:
        if not log.isEnabledFor(level):
            return
        line = redact(template % values, self._settings)
        if level <= logging.DEBUG:
            log.log(level, "%s", printable(line))
        else:
            # Repeats differ in their ending, such as "(after 12ms in state CONNECT)".
            self._rate_limited(line, kind=line.partition(" (after ")[0], level=level)


class TokenCallback:
    """Calls an `oauth_cb`, and logs and keeps the cause of its failure, which confluent-kafka would drop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = dict(settings)
        self.failure: str | None = None

    def fetch(self, config: str | None) -> Any:
        try:
            return self._settings["oauth_cb"](config)
        except Exception as error:
            kind = "" if isinstance(error, GuardianError) else f"{type(error).__name__}: "
            cause = redact(f"{kind}{error}", self._settings)
            self.failure = f"cannot get an OAuth token: {printable(cause)}"
            log.error("%s", self.failure)
            raise
