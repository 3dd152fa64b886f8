"""What is stored of groups, partitions and the throttle, and how several points become one."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from guardian.watch.readings import Report, Verdict

SeriesKey = tuple[str, str]  # A name, and for partitions the topics and their sizes as JSON.
Points = dict[SeriesKey, tuple[Any, ...]]

# The file holds positions in these two lists, so a change to either is a new format.
_VERDICTS = "losing_data stalled falling_behind no_members rewound unknown catching_up healthy".split()  # noqa: SIM905
_LAGS = [*range(10), *(round(10 * 1.1**power) for power in range(245))]  # Position 0 of a byte is unknown.

_VERDICT_CODES = {Verdict(name): code for code, name in enumerate(_VERDICTS)}
_lag_code = partial(bisect_right, [0, *((low + high + 1) // 2 for low, high in pairwise(_LAGS))])
_LAG_OF_CODE = [None, *_LAGS]
_MAX_INTEGER = 2**63 - 1


class Column(NamedTuple):
    merge: str  # SQL for the value that stands for several.
    shown: Callable[[Any], Any]  # From the stored value to that of the API.
    stored: Callable[[Any], Any] | None = None  # From the result of `merge`, if that is not stored as it is.


@dataclass(frozen=True, eq=False)
class Measure:
    name: str
    columns: Mapping[str, Column]
    weight: int = 1  # A measure keeps this many times fewer frames than others.

    @property
    def table(self) -> str:
        return f"{self.name}_points"


class Frame(NamedTuple):
    """One sample of a measure. It also stands for the time since the one before, unless there was a gap."""

    measure: Measure
    since: float
    time: float
    points: Points


def _thousandths(value: float | None) -> int | None:
    """SQLite stores a small integer in two or three bytes, and a real in eight."""
    return None if value is None else round(min(1000 * value, _MAX_INTEGER))


def _whole(thousandths: int) -> float:
    return thousandths / 1000


def _peaks(hexes: str) -> bytes:
    lags = [bytes.fromhex(each) for each in set(hexes.split(","))]
    return bytes(map(max, *lags)) if len(lags) > 1 else lags[0]


GROUPS = Measure(
    "group",
    {
        "lag": Column("max(lag)", int),
        "age": Column("max(age)", _whole),
        "max_age": Column("min(max_age)", _whole),
        "produce_rate": Column("max(produce_rate)", _whole),
        "drain_rate": Column("max(drain_rate)", _whole),
        "verdict": Column("min(verdict)", _VERDICTS.__getitem__),
    },
)
PARTITIONS = Measure(
    "partition",
    {"lags": Column("group_concat(hex(lags))", lambda codes: [_LAG_OF_CODE[code] for code in codes], _peaks)},
    weight=4,
)
THROTTLE = Measure(
    "throttle",
    {
        "budget": Column("min(budget)", _whole),
        "demand": Column("max(demand)", _whole),
        "admitted": Column("max(admitted)", _whole),
        "uncontrolled": Column("max(uncontrolled)", _whole),
    },
)
MEASURES = {measure.name: measure for measure in (GROUPS, PARTITIONS, THROTTLE)}


def group_points(report: Report) -> Points:
    return {
        (group.group, ""): (
            group.lag and min(group.lag, _MAX_INTEGER),
            *map(_thousandths, (group.age, group.max_age, group.produce_rate, group.drain_rate)),
            _VERDICT_CODES[group.verdict],
        )
        for group in report.groups
    }


def partition_points(report: Report) -> Points:
    """One byte for each partition's lag."""
    points: Points = {}
    for group in report.groups:
        layout, lags = [], []
        for topic in group.topics:
            if parts := topic.partitions:  # They are in order, and seldom have a hole.
                complete = parts[-1].partition == len(parts) - 1
                layout.append((topic.topic, len(parts) if complete else [part.partition for part in parts]))
                lags += [-1 if part.lag is None else part.lag for part in parts]
        if lags:
            points[group.group, json.dumps(layout)] = (bytes(map(_lag_code, lags)),)
    return points


def partitions_of(layout: str) -> list[tuple[str, int]]:
    """The topic and number that each byte of a point stands for."""
    topics: Sequence[tuple[str, int | list[int]]] = json.loads(layout)
    return [(name, n) for name, some in topics for n in (range(some) if isinstance(some, int) else some)]


def throttle_points(topics: Iterable[Mapping[str, Any]]) -> Points:
    return {(each["topic"], ""): tuple(_thousandths(each[c]) for c in THROTTLE.columns) for each in topics}
