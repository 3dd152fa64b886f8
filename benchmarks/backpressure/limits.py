"""The scenarios for the limits on what is in flight."""

import random
from collections.abc import Iterator

from benchmarks.backpressure.harness import PARTITIONS, WARM_UP, Harness, Measurement, Run, compare_rates

_VALUE_SIZE = 500_000
_MAX_BACKLOG_GROWTH = 1.25  # peak memory with the full backlog, against a tenth of it
_MAX_RUN_GROWTH = 1.1  # peak memory over a run, against its first third


def large_records(harness: Harness) -> Iterator[Measurement]:
    """A 2 GB backlog of 500 kB records, a 0.5 s handler, and default settings"""
    for name, ratio, codec in ("plain", 1, "none"), ("compressed 50:1", 50, "zstd"):
        full, tenth = (_peak_memory(harness, count, ratio, codec) for count in (4000, 400))
        yield Measurement(f"{name}: peak resident memory", f"{full:.0f} MB", "< 400 MB", full < 400)
        measured = f"{full / tenth:.2f}x ({tenth:.0f} MB)"
        yield Measurement(
            "against a tenth of the backlog",
            measured,
            f"<= {_MAX_BACKLOG_GROWTH}x",
            full <= _MAX_BACKLOG_GROWTH * tenth,
        )


def _peak_memory(harness: Harness, count: int, ratio: int, codec: str) -> float:
    rng = random.Random(1)
    values = [rng.randbytes(_VALUE_SIZE // ratio).ljust(_VALUE_SIZE, b"\0") for _ in range(101)]
    settings = {"compression.type": codec, "queue.buffering.max.kbytes": 64 * 1024}
    topic = harness.write_topic(
        count, lambda index: {"key": str(index), "value": values[index % len(values)]}, settings
    )
    run = harness.run("sleeping_app", topic=topic, sleep=0.5)
    harness.cluster.admin.delete_topics([topic])[topic].result()
    if not run.observations["handled"]:
        raise RuntimeError(f"no record was handled:\n{run.log}")
    return max(run.memory)


def stuck_key(harness: Harness) -> Iterator[Measurement]:
    """Concurrency 64 and a 10 ms handler, which for one key never returns"""
    setup = {"sleep": 0.01, "options": {"concurrency": 64}}
    # Over a few seconds partitions are read unevenly, so the baseline is their even share of the total.
    total = _rate(harness.run("sleeping_app", topic=harness.backlog, **setup), range(PARTITIONS))
    others = range(1, PARTITIONS)
    baseline = total * len(others) / PARTITIONS
    hot_key_topic = harness.write_topic(
        int(harness.seconds * 15_000), lambda i: {"key": str(i % 10_000 if i % (2 * PARTITIONS) else 0)}
    )
    for name, topic in ("one key of 10,000", harness.backlog), ("half of its partition", hot_key_topic):
        run = harness.run("sleeping_app", topic=topic, stuck="0", **setup)
        if len(run.observations["stuck"]) != 1:
            raise RuntimeError(
                f"one record of the stuck key should have started, not {run.observations['stuck']}"
            )
        yield compare_rates(f"{name}: the other partitions' speed", _rate(run, others), baseline, 0.9)
        early, late = max(run.memory[: len(run.memory) // 3]), max(run.memory)
        measured = f"{late / early:.2f}x ({late:.0f} MB)"
        yield Measurement(
            "peak memory, against the first third",
            measured,
            f"<= {_MAX_RUN_GROWTH}x",
            late <= _MAX_RUN_GROWTH * early,
        )


def _rate(run: Run, partitions: range) -> float:
    start = run.began + WARM_UP
    handled = sum(
        count
        for at, partition, count in run.observations["handled"]
        if partition in partitions and start <= at < run.ended
    )
    return handled / (run.ended - start)
