"""The rows about limits on what is in flight."""

import random
from collections.abc import Iterator

from benchmarks.backpressure.rig import PARTITIONS, WARM_UP, Finding, Rig, Run, share

_SIZE = 500_000
_SAME = 1.25  # the most by which memory may differ, and be called the same
_FLAT = 1.1


def large_records(rig: Rig) -> Iterator[Finding]:
    """A 2 GB backlog of 500 kB records, a 0.5 s handler, and default settings"""
    for name, ratio, codec in ("plain", 1, "none"), ("compressed 50:1", 50, "zstd"):
        full, tenth = (_peak(rig, count, ratio, codec) for count in (4000, 400))
        yield Finding(f"{name}: peak resident memory", f"{full:.0f} MB", "< 400 MB", full < 400)
        measured = f"{full / tenth:.2f}x ({tenth:.0f} MB)"
        yield Finding("against a tenth of the backlog", measured, f"<= {_SAME}x", full <= _SAME * tenth)


def _peak(rig: Rig, count: int, ratio: int, codec: str) -> float:
    noise = random.Random(1)
    values = [noise.randbytes(_SIZE // ratio).ljust(_SIZE, b"\0") for _ in range(101)]
    settings = {"compression.type": codec, "queue.buffering.max.kbytes": 64 * 1024}
    topic = rig.fill(count, lambda index: {"key": str(index), "value": values[index % len(values)]}, settings)
    run = rig.run("sleeping_app", topic=topic, sleep=0.5)
    rig.cluster.admin.delete_topics([topic])[topic].result()
    if not run.notes["handled"]:
        raise RuntimeError(f"no record was handled:\n{run.log}")
    return max(run.memory)


def stuck_key(rig: Rig) -> Iterator[Finding]:
    """Concurrency 64 and a 10 ms handler, which for one key never returns"""
    setup = {"sleep": 0.01, "options": {"concurrency": 64}}
    # Partitions take turns unevenly over a few seconds, so the baseline is their even share of the whole.
    whole = _rate(rig.run("sleeping_app", topic=rig.backlog, **setup), range(PARTITIONS))
    others = range(1, PARTITIONS)
    baseline = whole * len(others) / PARTITIONS
    hot = rig.fill(
        int(rig.seconds * 15_000), lambda i: {"key": str(i % 10_000 if i % (2 * PARTITIONS) else 0)}
    )
    for name, topic in ("one key of 10,000", rig.backlog), ("half of its partition", hot):
        run = rig.run("sleeping_app", topic=topic, stuck="0", **setup)
        if len(run.notes["stuck"]) != 1:
            raise RuntimeError(f"one record of the stuck key should have started, not {run.notes['stuck']}")
        yield share(f"{name}: the other partitions' speed", _rate(run, others), baseline, 0.9)
        early, late = max(run.memory[: len(run.memory) // 3]), max(run.memory)
        measured = f"{late / early:.2f}x ({late:.0f} MB)"
        yield Finding("peak memory, against the first third", measured, f"<= {_FLAT}x", late <= _FLAT * early)


def _rate(run: Run, partitions: range) -> float:
    start = run.began + WARM_UP
    handled = sum(
        n for at, where, n in run.notes["handled"] if where in partitions and start <= at < run.ended
    )
    return handled / (run.ended - start)
