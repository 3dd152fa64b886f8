"""Reads secrets from environment variables and files, and redacts them from messages."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from guardian.errors import ConfigError
from guardian.kafka.files import read_properties, read_text

# The syntax of Kafka's own config providers, so that a Java client's file needs no change.
_REFERENCE = re.compile(r"\$\{(env|file|dir):([^}]+)\}")
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|oauthbearer\.config|\.(token|assertion)$")


class Rotating(str):
    """A setting that may change while the process runs. As a string, it is the value that it had when made."""

    read: Callable[[], str]
    latest: str

    @classmethod
    def of(cls, read: Callable[[], str], value: str | None = None) -> Self:
        rotating = cls(read() if value is None else value)
        rotating.read, rotating.latest = read, str(rotating)
        return rotating


def current(value: Any) -> Any:
    """A setting's value now. A file that is missing or empty, as while it is replaced, keeps its last value."""
    if not isinstance(value, Rotating):
        return value
    with suppress(ConfigError):
        value.latest = value.read() or value.latest
    return value.latest


def resolve(name: str, value: str) -> str:
    """Fill in `${env:NAME}`, `${file:PATH}`, `${file:PATH:KEY}` and `${dir:FOLDER:FILE}`."""
    if isinstance(value, Rotating):
        return value
    if any(provider != "env" for provider, _ in _REFERENCE.findall(value)):
        return Rotating.of(partial(_fill_in, name, value))
    return _fill_in(name, value)


def _fill_in(name: str, value: str) -> str:
    try:
        return _REFERENCE.sub(lambda reference: _look_up(*reference.groups()), value)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


def _look_up(provider: str, location: str) -> str:
    if provider == "env":
        if location not in os.environ:
            raise ConfigError(f"the variable {location} is not set")
        return os.environ[location].rstrip("\r\n")
    path, _, key = location.partition(":")
    if provider == "dir" or not key:
        return read_text(Path(path, key)).rstrip("\r\n")
    properties = read_properties(path)
    if key not in properties:
        raise ConfigError(f"{path} has no key {key}")
    return properties[key]


def redact(text: str, settings: Mapping[str, Any]) -> str:
    """Redact the secrets of `settings` from text that librdkafka, a broker or a token server wrote."""
    for name, value in settings.items():
        if isinstance(value, str) and value.strip() and _SECRET.search(name):
            # librdkafka quotes sasl.oauthbearer.config from the first word that it cannot parse.
            versions = [value, value.latest] if isinstance(value, Rotating) else [value]
            for secret in value.split() if name == "sasl.oauthbearer.config" else versions:
                text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", "***", text)
    return text
