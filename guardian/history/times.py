"""Reads the ends of a time range in the API, where a time must have its zone."""

import re
from datetime import datetime

from guardian.durations import seconds
from guardian.errors import ConfigError

LATEST = 1e11  # In the year 5138. A larger number is probably in milliseconds.


def moment(text: str, name: str, now: float) -> float:
    """Seconds since the epoch, a time in ISO 8601, or a duration before `now`."""
    text = text.strip()
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            value = float(text)
        elif re.match(r"[0-9]{4}-", text):
            # In a URL, the + of a zone arrives as a space.
            time = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.upper()))
            value = time.timestamp() if time.tzinfo else -1
        else:
            value = now if text == "now" else max(0, now - seconds(text))
    except (ConfigError, ValueError, OverflowError):
        value = -1
    if not 0 <= value < LATEST:
        forms = "a duration such as 2h, a time such as 2027-01-31T08:00Z, or seconds since the epoch"
        raise ConfigError(f"{name}: {text[:40]!r} is not a time; write {forms}")
    return value
