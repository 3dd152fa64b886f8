"""The small files that settings and secrets are kept in."""

from pathlib import Path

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


def read_properties(path: str | Path) -> dict[str, str]:
    """Read Java's properties format. Values are trimmed, as Kafka's Java client trims them."""
    try:
        properties = javaproperties.loads(read_text(path))
    except javaproperties.InvalidUEscapeError:
        raise ConfigError(rf"{path} holds a \u that is no escape; write each backslash as \\") from None
    return {name: value.strip() for name, value in properties.items()}
