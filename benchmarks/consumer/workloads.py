"""The workloads: what is in the topic, what the handler does, and who takes part."""

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks.consumer.backlogs import Backlog

WAIT = 0.01  # seconds, for a handler that waits and for the HTTP server's answer


@dataclass(frozen=True)
class Workload:
    title: str
    records: dict[str, int]  # by contestant: as many as take it 3 to 5 s
    handler: Literal["postgres", "http", "sleep", "blocking sleep"] = "sleep"
    sleep: float = 0  # 0 still lets the event loop run once
    concurrency: int | None = None  # None is the contestant's default
    batch: int | None = None
    max_in_flight: int | None = None
    backlog: Backlog = field(default_factory=Backlog)
    tracing: bool = False  # with `guardian.Tracing` and an SDK that samples nothing
    outputs: bool = False  # the handler produces one record for each
    exactly_once: bool = False
    processes: int = 1
    brokers: int = 1
    live: bool = False  # there is no backlog: records come at 200/s, after an idle period
    timed_to_end: bool = False  # for a workload whose last records are the slow ones
    baseline: str | None = None  # a workload that its target compares with, where Guardian then runs too
    repeats: int = 1  # runs in each round


_wait_64 = Workload("A wait of 10 ms, 64 at once", {"guardian": 20_000}, sleep=WAIT, concurrency=64)
_wait_1000 = Workload("A wait of 10 ms, 1,000 at once", {"guardian": 200_000}, sleep=WAIT, concurrency=1000)

HEADLINE = {
    "postgres": Workload(
        "JSON orders, validated and written to PostgreSQL in batches",
        {"guardian": 140_000, "limit": 140_000, "quix-sink": 100_000, "faststream-batches": 140_000},
        handler="postgres",
        concurrency=4,
        batch=1000,
        backlog=Backlog(values="orders"),
    ),
    "http": Workload(
        "An HTTP call of 10 ms for each record, 256 at once",
        dict.fromkeys(["guardian", "limit", "quix-concurrent", "faststream-concurrent"], 25_000)
        | {"arroyo": 10_000, "pyrallel": 7000, "faststream-partitions": 1500, "quix": 200},
        handler="http",
        concurrency=256,
    ),
    "wait-64": replace(_wait_64, records=_wait_64.records | {"parallel-consumer": 40_000}),
    "wait-1000": replace(_wait_1000, records=_wait_1000.records | {"parallel-consumer": 400_000}),
    "await-once": Workload(
        "A handler that awaits once; Quix's does nothing", {"guardian": 400_000, "quix": 400_000}
    ),
    "await-batches": Workload(
        "Batches of 1,000 that await once",
        dict.fromkeys(["guardian", "faststream-ack-first"], 1_000_000),
        batch=1000,
    ),
    "skewed-keys": replace(
        _wait_64,
        title="A wait of 10 ms, 64 at once, with Zipf keys",
        records={"guardian": 10_000},
        backlog=Backlog(keys="zipf"),
        timed_to_end=True,
    ),
}

_small_limit = replace(_wait_64, title="`wait-64` with `max_in_flight=1000`", max_in_flight=1000)
_hot_partition = replace(
    _small_limit, title="The same, with half on one partition", backlog=Backlog(keys="hot partition")
)
# Their targets allow a quarter more CPU, and a shared host's speed varies by more than that. So the three
# run back to back, three times a round, and each run is compared with the one beside it.
_cpu_baseline = Workload("`await-once`, on 8 partitions with 10,000 keys", {"guardian": 300_000}, repeats=3)
_untraced = replace(
    HEADLINE["http"], title="`http`, with no tracing", records={"guardian": 20_000}, repeats=3
)
_with_traceparent = replace(
    _untraced, title="`untraced` with a `traceparent` on each record", backlog=Backlog(traceparent=True)
)
_outputs = replace(
    _wait_64, title="`wait-64` with one output each", records={"guardian": 50_000}, outputs=True
)
_latency = Workload("200 records/s, with no backlog", {"guardian": 1000, "poll": 1000}, live=True)

EXTRA = {
    "untraced": _untraced,
    "tracing": replace(
        _untraced, title="`http`, traced with nothing sampled", tracing=True, baseline="untraced"
    ),
    "untraced-headers": _with_traceparent,
    "tracing-headers": replace(
        _with_traceparent,
        title="`tracing` with a `traceparent` on each record",
        tracing=True,
        baseline="untraced-headers",
    ),
    "distinct-keys": replace(
        _cpu_baseline,
        title="`await-once` with all keys distinct",
        backlog=Backlog(keys="distinct"),
        baseline="cpu-baseline",
    ),
    "cpu-baseline": _cpu_baseline,
    "many-partitions": replace(
        _cpu_baseline,
        title="`await-once` on 800 partitions",
        backlog=Backlog(partitions=800),
        baseline="cpu-baseline",
    ),
    "threads-64": replace(_wait_64, title="`wait-64` with a plain `def`", handler="blocking sleep"),
    "threads-1000": replace(
        _wait_1000,
        title="`wait-1000` with a plain `def`",
        records={"guardian": 40_000},
        handler="blocking sleep",
    ),
    "small-limit": replace(_small_limit, baseline="wait-64"),
    "hot-partition": _hot_partition,
    "latency": _latency,
    "outputs": _outputs,
    "exactly-once": replace(
        _outputs,
        title="`outputs`, exactly once",
        records={"guardian": 50_000, "quix-exactly-once": 400},
        exactly_once=True,
        baseline="outputs",
    ),
    "exactly-once-latency": replace(
        _latency,
        title="`exactly-once` at 200 records/s, until the output is committed",
        records={"guardian": 2000},
        sleep=WAIT,
        concurrency=64,
        outputs=True,
        exactly_once=True,
    ),
    "four-processes": replace(
        _wait_64,
        title="`wait-64` in four processes",
        records={"guardian": 80_000},
        processes=4,
        baseline="wait-64",
    ),
    "three-brokers": replace(_wait_64, title="`wait-64` on three brokers", brokers=3),
    "three-brokers-small-limit": replace(
        _small_limit, title="`small-limit` on three brokers", brokers=3, baseline="three-brokers"
    ),
    "three-brokers-hot-partition": replace(
        _hot_partition, title="`hot-partition` on three brokers", brokers=3
    ),
}

WORKLOADS = HEADLINE | EXTRA
