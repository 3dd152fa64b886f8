"""Passes a changed SASL user name or password to a client that is already running."""

import time
from typing import Any

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from guardian.kafka.secrets import Rotating, current
from guardian.kafka.settings import Settings

CREDENTIALS = ("sasl.username", "sasl.password")
_CHECK_INTERVAL = 1.0


def rotates(settings: Settings) -> bool:
    values = [settings.get(name) for name in CREDENTIALS]
    return all(values) and any(isinstance(value, Rotating) for value in values)


class CredentialUpdater:
    """librdkafka keeps its connections, and uses the new credentials at its next login."""

    def __init__(self, settings: Settings) -> None:
        self._sources = [settings[name] for name in CREDENTIALS]
        self._applied = [str(source) for source in self._sources]
        self._next_check = 0.0

    def update(self, client: Any) -> None:
        """Call it after a poll has returned, which shows that the client is not closed."""
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + _CHECK_INTERVAL
            if (latest := [str(current(source)) for source in self._sources]) != self._applied:
                self._applied = latest
                client.set_sasl_credentials(*latest)


def _updating(base: type, *methods: str) -> type:
    """A subclass that updates its credentials whenever one of `methods` returns."""

    def init(self: Any, settings: Settings) -> None:
        self._updater = CredentialUpdater(settings)
        base.__init__(self, settings)  # type: ignore[misc]

    def wrap(method: Any) -> Any:
        def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            result = method(self, *arguments, **keywords)
            self._updater.update(self)
            return result

        return call

    return type(
        base.__name__, (base,), {"__init__": init} | {name: wrap(getattr(base, name)) for name in methods}
    )


UPDATING: dict[Any, Any] = {
    Producer: _updating(Producer, "poll", "flush"),
    Consumer: _updating(Consumer, "poll", "consume"),
    AdminClient: _updating(AdminClient, "poll"),
}
