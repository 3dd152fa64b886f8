"""The `history:` key of the watcher's file."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from guardian.durations import seconds

_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30, "": 1}
_MIN_SIZE = 10**7
_MIN_KEEP, _MAX_KEEP = 3600, 400 * 86400


class HistorySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    enabled: bool = True  # Without a file, a short history is still kept in memory.
    path: Path | None = None
    keep: float = 7 * 86400.0
    max_size: int = 500 * 10**6

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each for key, each in value.items() if each is not None or key not in cls.model_fields
            }
        if isinstance(value, bool):
            return {"enabled": value}
        if not isinstance(value, str):
            return value
        if re.fullmatch(r"true|false|on|off|yes|no", value.strip().lower()):
            return {"enabled": value.strip()}
        if "/" not in value and not value.endswith((".db", ".sqlite")):
            raise ValueError("write false, a file's path, or keys such as {keep: 7d}")
        return {"path": value}

    @field_validator("path", mode="before")
    @classmethod
    def _absolute(cls, value: object) -> Path:
        if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
            raise ValueError("it should be a file's path, such as /var/lib/guardian/history.db")
        if str(value).endswith("/"):
            raise ValueError(f"it should name a file, such as {value}history.db")
        return Path(os.path.expanduser(value)).absolute()

    @field_validator("keep", mode="before")
    @classmethod
    def _duration(cls, value: Any) -> float:
        if not _MIN_KEEP <= (keep := seconds(value, "")) <= _MAX_KEEP:
            raise ValueError("it should be from 1h to 400d")
        return keep

    @field_validator("max_size", mode="before")
    @classmethod
    def _size(cls, value: object) -> int:
        match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmg]i?|)b?", str(value).strip().lower())
        if not match or (size := int(float(match[1]) * _UNITS[match[2]])) < _MIN_SIZE:
            raise ValueError(f"{value!r} is not a size of at least 10MB; write one like 500MB or 2GiB")
        return size


def default_paths(watcher: str, subject: str, port: int) -> list[Path]:
    """The usual file for this watcher, and the one to take while another watcher has that."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(os.path.expanduser("~/.local/state")).absolute()
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", f"{watcher}-{subject}")[:180]
    return [state / "guardian" / f"{stem}{suffix}.db" for suffix in ("", f"-on-{port}")]
