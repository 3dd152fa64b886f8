"""The rows of the benchmark: what is in the topic, what a handler does, and who takes part."""

import functools
import random
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

KEYS = 10_000
VALUE_SIZE = 100
WORK = 0.01


@dataclass(frozen=True)
class Load:
    """A topic's contents."""

    records: int = 0
    partitions: int = 8
    keys: str = "even"  # or "distinct", "zipf", or "one partition", which gets half of the records

    @functools.cache  # noqa: B019
    def key_numbers(self) -> "array[int]":
        if self.keys == "distinct":
            return array("I", range(self.records))
        weights = {
            "even": None,
            "zipf": [rank**-0.8 for rank in range(1, KEYS + 1)],
            "one partition": [1 if key % self.partitions else self.partitions - 1 for key in range(KEYS)],
        }[self.keys]
        return array("I", random.Random(1).choices(range(KEYS), weights, k=self.records))

    def contents(self) -> Iterator[dict[str, Any]]:
        for number, key in enumerate(self.key_numbers()):
            value = array("I", [number]).tobytes().ljust(VALUE_SIZE)
            yield {"key": b"%07d" % key, "value": value, "partition": key % self.partitions}


@dataclass(frozen=True)
class Workload:
    title: str
    records: dict[str, int]  # for each contestant, as many as take it a few seconds
    load: Load = Load()
    work: float = 0
    awaits: bool = False  # with no work, a call still waits once
    concurrency: int = 1
    max_in_flight: int | None = None
    processes: int = 1
    brokers: int = 1
    live: bool = False  # the records come at 200/s, after an idle spell
    whole: bool = False  # timed to the last record, since the tail is the point

    def load_for(self, contestant: str) -> Load:
        return replace(self.load, records=self.records[contestant])


_MANY = 2_000_000
_s2 = Workload("10 ms, 64 at once", {"guardian": 16_000}, work=WORK, concurrency=64)
_s4 = replace(_s2, title="S2 with `max_in_flight=1000`", max_in_flight=1000)
_s4_skewed = replace(_s4, title="The same, half on one partition", load=Load(keys="one partition"))

WORKLOADS = {
    "S1": Workload(
        "No work",
        dict.fromkeys(["guardian", "guardian-threads", "consume", "aiokafka", "poll"], _MANY)
        | {"quix": 400_000, "arroyo": 200_000, "faststream": 50_000, "pyrallel": 10_000},
    ),
    "batch": Workload("No work, 1,000 records a call", {"guardian-batch": _MANY, "faststream-batch": _MANY}),
    "partitions": Workload("S1 on 800 partitions", {"guardian": _MANY, "poll": _MANY}, Load(partitions=800)),
    "keys": Workload("S1 with all keys distinct", {"guardian": _MANY}, Load(keys="distinct")),
    "skew": Workload("S1 with Zipf keys", {"guardian": _MANY}, Load(keys="zipf")),
    "awaits": Workload(
        "No work, but each call lets the event loop run",
        dict.fromkeys(["guardian", "guardian-batch", "faststream-batch"], 400_000) | {"faststream": 50_000},
        awaits=True,
    ),
    "S2": replace(
        _s2,
        records=dict.fromkeys(["guardian", "guardian-threads", "arroyo-threads"], 16_000)
        | {"faststream-workers": 10_000, "pyrallel": 5000, "quix": 100},
    ),
    "S3": Workload(
        "10 ms, 1,000 at once",
        {"guardian": 200_000, "guardian-threads": 50_000, "arroyo-threads": 20_000}
        | {"faststream-workers": 10_000, "pyrallel": 10_000},
        work=WORK,
        concurrency=1000,
    ),
    "S4": _s4,
    "S4-skewed": _s4_skewed,
    "S5": Workload("200 records/s, no backlog", {"guardian": 1000, "poll": 1000}, live=True),
    "skew-work": replace(
        _s2, title="S2 with Zipf keys", records={"guardian": 10_000}, load=Load(keys="zipf"), whole=True
    ),
    "scale": replace(_s2, title="S2 in four processes", records={"guardian": 64_000}, processes=4),
    "S2-three": replace(_s2, title="S2 on three brokers", brokers=3),
    "S4-three": replace(_s4, title="S4 on three brokers", brokers=3),
    "S4-three-skewed": replace(_s4_skewed, brokers=3),
}
