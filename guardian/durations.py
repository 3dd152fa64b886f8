"""Parses durations in settings and options."""

import math
import re
from datetime import timedelta

from guardian.errors import ConfigError

Duration = float | str | timedelta

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_PART = rf"{_NUMBER}\s*(ms|s|m|h|d)\s*"


def seconds(duration: Duration, name: str = "duration") -> float:
    """Read a number of seconds, a timedelta, or text such as `250ms` or `1h30m`. Errors mention `name`."""
    value = math.nan
    if isinstance(duration, timedelta):
        value = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration
    elif isinstance(duration, str):
        text = duration.strip()
        if re.fullmatch(_NUMBER, text):
            value = float(text)
        elif re.fullmatch(f"(?:{_PART})+", text):
            value = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if not 0 <= value < math.inf:
        raise ConfigError(f"{name}: {duration!r} is not a duration; write one like 500ms, 30s, 5m, 2h or 7d")
    return float(value)
