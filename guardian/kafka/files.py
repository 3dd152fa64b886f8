"""Reads the small files that hold settings and secrets."""

import re
from pathlib import Path
from typing import Any

import javaproperties

from guardian.errors import ConfigError

MAX_CHARACTERS = 1_000_000


def read_text(path: str | Path) -> str:
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"cannot read {path}: a file of settings may hold 1 MB at most")
    return text


def file_content(settings: dict[str, Any], name: str, limit: int = -1) -> bytes:
    """The content of the file that the property names, or its first `limit` bytes."""
    try:
        with Path(str(settings[name])).open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise ConfigError(f"{name}: cannot read {settings[name]}: {error.strerror}") from None


def read_properties(path: str | Path) -> dict[str, str]:
    """Read Java's properties format. Values are trimmed, as Kafka's Java client trims them."""
    properties = {}
    line = 1
    try:
        for entry in javaproperties.parse(read_text(path)):
            if isinstance(entry, javaproperties.KeyValue):
                # The error does not quote the line, which is often the rest of a wrapped password.
                if not re.fullmatch(r"[\w.-]+", entry.key) or not (
                    entry.value.strip("=") or "." in entry.key
                ):
                    raise ConfigError(f"{path}: line {line} is not NAME=VALUE")
                properties[entry.key] = entry.value.strip()
            line += entry.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise ConfigError(rf"{path} has an invalid \u escape; write each backslash as \\") from None
    return properties
