"""Numbers, durations and names formatted for people. An unknown value is a dash."""

from collections.abc import Sequence

from guardian.text import printable

UNKNOWN = "-"


def count(number: float | None) -> str:
    """At most six characters: 1,234 and 12.3k, 123k, 1.2M."""
    if number is None:
        return UNKNOWN
    if abs(number) < 9999.5:
        return f"{round(number):,}"
    for suffix in "kMGTP":
        number /= 1000
        if abs(number) < 999.5:
            return f"{number:.{1 if abs(number) < 99.95 else 0}f}{suffix}"
    return f"{number / 1000:.1f}E"


def rate(per_second: float | None) -> str:
    if per_second is None:
        return UNKNOWN
    if abs(per_second) < 0.05:
        return "0"
    return f"{per_second:.1f}" if abs(per_second) < 9.95 else count(per_second)


def growth(per_second: float | None) -> str:
    return ("+" if per_second and per_second >= 0.05 else "") + rate(per_second)


def duration(seconds: float | None) -> str:
    """The two largest units: 2.4s, 45s, 3m20s, 5h02m, 3d04h."""
    if seconds is None:
        return UNKNOWN
    if seconds < 9.95:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    whole = round(seconds)
    for size, unit, part, small in (86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{unit}" + (f"{rest:02}{small}" if rest else "")
    return f"{whole}s"


def age(seconds: float | None, estimated: bool) -> str:
    return ("~" if estimated and seconds is not None else "") + duration(seconds)


def sparkline(values: Sequence[float | None]) -> str:
    """Scaled from zero, so that a flat line at a high level does not look like noise."""
    top = max((value or 0 for value in values), default=0) or 1
    return "".join(" " if value is None else "▁▂▃▄▅▆▇█"[round(7 * max(0, value) / top)] for value in values)


def records(number: int) -> str:
    return f"{count(number)} record{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more
