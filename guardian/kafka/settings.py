"""Client settings: where they come from, which of them say how to connect, and how to read one.

Each source is normalized before the sources are merged, so a property also overrides its aliases.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guardian.errors import ConfigError
from guardian.kafka import java
from guardian.kafka.files import read_properties
from guardian.kafka.secrets import resolve

Settings = dict[str, Any]

_ALIASES = {"metadata.broker.list": "bootstrap.servers", "sasl.mechanisms": "sasl.mechanism"}
_CONNECTION = re.compile(
    r"bootstrap\.servers|client\.dns\.lookup|broker\.address\.family|oauth_cb"
    r"|(enable\.)?(security|ssl|sasl|https|aws)[._].+|oauth\..+"
    # What the network between client and broker needs. Each client chooses its own timeout for requests.
    r"|socket\.(?!timeout\.ms).+|connections\.max\.idle\.ms|broker\.address\.ttl"
)
_VARIABLE_PREFIX = "GUARDIAN_KAFKA_"
# Kubernetes sets these in every pod for a Service whose name starts with "guardian-kafka".
_KUBERNETES_VARIABLE = re.compile(r"_(SERVICE_HOST|PORT)(_|$)")


def normalized(settings: Mapping[str, Any]) -> Settings:
    """The same settings under librdkafka's names, with references to variables and files filled in."""
    resolved: Settings = {}
    for name, value in settings.items():
        name = _ALIASES.get(name, str(name))
        if name == "bootstrap.servers" and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        resolved[name] = resolve(name, value) if isinstance(value, str) else value
    if isinstance(mechanism := resolved.get("sasl.mechanism"), str):
        resolved["sasl.mechanism"] = mechanism.upper()  # librdkafka accepts only upper case.
    return java.translate(resolved)


def from_file(path: str | Path) -> Settings:
    """Read a properties file written for librdkafka or for the Java client."""
    properties = read_properties(path)
    try:
        return normalized(properties)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def with_environment(settings: Mapping[str, Any]) -> Settings:
    """`settings`, with the GUARDIAN_* variables filling in what they leave out."""
    path = os.environ.get("GUARDIAN_COMMAND_CONFIG")
    variables = {
        name.removeprefix(_VARIABLE_PREFIX).lower().replace("_", "."): value.strip()
        for name, value in os.environ.items()
        if name.startswith(_VARIABLE_PREFIX) and value and not _KUBERNETES_VARIABLE.search(name)
    }
    if address := os.environ.get("GUARDIAN_BOOTSTRAP_SERVERS"):
        variables["bootstrap.servers"] = address
    return (from_file(path) if path else {}) | normalized(variables) | normalized(settings)


def connection(settings: Mapping[str, Any]) -> Settings:
    """Only the address, network and authentication settings, which Guardian's own clients inherit from the user's."""
    return {name: value for name, value in normalized(settings).items() if _CONNECTION.fullmatch(name)}


def text(settings: Settings, name: str, default: str = "") -> str:
    """A property's value as librdkafka reads it, whether it came as text, a number or a boolean."""
    value = settings.get(name)
    return default if value is None or value == "" else str(value)


def required(settings: Settings, name: str) -> str:
    if not (value := text(settings, name)):
        raise ConfigError(f"sasl.mechanism={settings.get('sasl.mechanism')} needs {name}")
    return value


def flag(settings: Settings, name: str, *, default: bool = False) -> bool:
    return text(settings, name, str(default)).strip().lower() in ("true", "t", "1")


def unsupported(name: str, advice: str) -> ConfigError:
    return ConfigError(f"{name} is not supported by the client that reads consumer groups; {advice}")
