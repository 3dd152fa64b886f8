"""Reads a property's value as librdkafka does, whether it came as text, a number or a boolean."""

from pathlib import Path

from guardian.errors import ConfigError
from guardian.kafka.settings import Settings


def text(settings: Settings, name: str, default: str = "") -> str:
    value = settings.get(name)
    return default if value is None or value == "" else str(value)


def required(settings: Settings, name: str) -> str:
    if not (value := text(settings, name)):
        raise ConfigError(f"sasl.mechanism={settings.get('sasl.mechanism')} needs {name}")
    return value


def flag(settings: Settings, name: str, *, default: bool = False) -> bool:
    return text(settings, name, str(default)).strip().lower() in ("true", "t", "1")


def file_content(settings: Settings, name: str) -> bytes:
    """The content of the file that the property names."""
    try:
        return Path(text(settings, name)).read_bytes()
    except OSError as error:
        raise ConfigError(f"{name}: cannot read {settings[name]}: {error.strerror}") from None


def unsupported(name: str, advice: str) -> ConfigError:
    return ConfigError(f"{name} is not supported by the client that reads consumer groups; {advice}")
