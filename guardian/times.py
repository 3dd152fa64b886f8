"""Reads the time that an operator typed, and shows times with their zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from guardian.durations import seconds
from guardian.errors import ConfigError

# Stricter than `fromisoformat`, which reads 14.30 as 14:00:00.3, and the offset of a bare date as a time of day.
_TIME = re.compile(
    r"""(?P<date>\d{4}-\d\d-\d\d)?
    ((?(date)[Tt\s]+) (?P<hour>\d\d?) (?P<rest>:\d\d(:\d\d([.,]\d+)?)? \ ?(Z|[+-]\d\d(:?\d\d)?)?))?""",
    re.VERBOSE | re.ASCII,
)
_ABBREVIATION = re.compile(r"(?<=[+-]\d{4}) [A-Z]+$")  # After an offset, as `show` writes it.
_NAMED_ZONE = re.compile(r"(.+?)\s+([A-Za-z][\w/+-]+)")


class Moment(NamedTuple):
    at: datetime  # With a zone.
    zone_assumed: bool = False

    @property
    def milliseconds(self) -> int:
        """Never negative: to Kafka, negative timestamps mean the ends of the log."""
        return max(0, round(self.at.timestamp() * 1000))

    def __str__(self) -> str:
        text = _shown(self.at)
        if self.at.utcoffset():
            text += f", which is {_shown(self.at.astimezone(UTC))}"
        return text + (" (no zone was given, so this machine's is assumed)" if self.zone_assumed else "")


def ago(duration: float, now: float) -> Moment:
    return Moment(datetime.fromtimestamp(max(0, int((now - duration) * 1000)) / 1000, UTC))


def parse(text: str, now: float) -> Moment:
    """ISO 8601 with an offset, a zone's name or neither; a time of today; a duration ago; or a Unix time."""
    try:
        moment = _parse(text.strip(), now)
        in_future = moment.at.timestamp() > now
        str(moment)  # The first days of the year 1 overflow in some zones.
    except ConfigError:  # It is a ValueError too.
        raise
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            f"{text!r} is not a time; write one like 2026-03-01T14:30Z, '2026-03-01 14:30 Europe/Berlin', 14:30 or 2h"
        ) from None
    if in_future:
        raise ConfigError(f"{moment} is in the future")
    return moment


def show(milliseconds: int | None, zone: tzinfo | None = UTC) -> str:
    if milliseconds is None:
        return "no timestamp"
    try:
        return _shown(datetime.fromtimestamp(milliseconds // 1000, zone))
    except (ValueError, OverflowError, OSError):  # A producer gave it in other units.
        return f"{milliseconds} ms"


def _parse(text: str, now: float) -> Moment:
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?|[0-9]{13}", text):
        return Moment(
            datetime.fromtimestamp(float(text) / (1000 if len(text.partition(".")[0]) == 13 else 1), UTC)
        )
    if (duration := text.removesuffix("ago").strip()).endswith(("s", "m", "h", "d")):
        with suppress(ConfigError):
            return ago(seconds(duration), now)

    text, zone = _ABBREVIATION.sub("", text), None
    if named := _NAMED_ZONE.fullmatch(text):
        text, zone = named[1], _zone(named[2])
    if not (text and (parts := _TIME.fullmatch(text))):
        raise ValueError("no date or time")
    clock = time.fromisoformat(parts["hour"].zfill(2) + parts["rest"]) if parts["hour"] else time()
    today = datetime.fromtimestamp(now, clock.tzinfo or zone)
    at = datetime.combine(date.fromisoformat(parts["date"]) if parts["date"] else today, clock)
    if at.tzinfo:
        if zone:
            raise ValueError("two zones")
        return Moment(at)

    first, second = (at.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.timestamp() != second.timestamp():
        raise ConfigError(
            f"the clocks changed at {at}, so it is not one moment; add the offset, such as +01:00"
        )
    return Moment(first if zone else first.astimezone(), zone_assumed=not zone)


def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT"):
        return UTC
    if "/" in name:  # Abbreviations are ambiguous.
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    raise ConfigError(
        f"{name!r} is not a known time zone; write UTC, an offset such as +01:00, or Europe/Berlin"
    )


def _shown(at: datetime) -> str:
    clock = at.replace(tzinfo=None).isoformat(" ", "milliseconds" if at.microsecond else "seconds")
    offset, name = at.utcoffset() or timedelta(), at.tzname() or ""
    return f"{clock} UTC" if not offset else f"{clock} {at:%z}" + (f" {name}" if name.isalpha() else "")
