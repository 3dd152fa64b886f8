"""The rows about a shared PostgreSQL pool."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.backpressure.rig import PARTITIONS, Finding, Rig, Run, share

_POLL_INTERVAL = 3


def _run(rig: Rig, **setup: Any) -> Run:
    return rig.run("pooled_app", topic=rig.backlog, url=rig.database, **setup)


def shared_pool(rig: Rig) -> Iterator[Finding]:
    """Concurrency 200 holds a pool of 20 for 20 ms a record, beside an API with 50 requests/s"""
    guarded, bare = (_run(rig, pools=pools, hold=0.02, requests=50) for pools in (True, False))
    timeouts = len(guarded.notes["timeouts"])
    yield Finding("pool timeouts, at 1 s", str(timeouts), "0", not timeouts)
    wait, bare_wait = _p99_wait(guarded), _p99_wait(bare)
    measured = f"{wait / bare_wait:.1%} ({wait * 1000:.1f} ms of {bare_wait * 1000:.0f} ms)"
    yield Finding("the API's p99 wait, against no `pools=`", measured, "<= 10%", wait <= bare_wait / 10)
    yield share("speed, against no `pools=`", guarded.rate("ends"), bare.rate("ends"), 0.8)


def _p99_wait(run: Run) -> float:
    waits = [wait for asked, wait in run.notes["waits"] if run.began <= asked < run.ended]
    return statistics.quantiles(waits, n=100)[-1]


def seized_pool(rig: Rig) -> Iterator[Finding]:
    """Twice, something else holds the whole pool for 3 x `max.poll.interval.ms`"""
    kafka, held = {"max.poll.interval.ms": _POLL_INTERVAL * 1000}, 3 * _POLL_INTERVAL
    run = _run(
        rig, seconds=2 * (2 + held) + 4, pools=True, hold=0.02, seizures=2, seized_for=held, kafka=kafka
    )
    paused = min(run.notes["paused"])
    yield Finding("partitions paused", str(paused), str(PARTITIONS), paused == PARTITIONS)
    rebalances = run.log.count("assigned") - 1 + run.log.count("lost")
    yield Finding("rebalances", str(rebalances), "0", not rebalances)
    topics = [name for name in rig.cluster.admin.list_topics(timeout=30).topics if run.group in name]
    letters = sum(len(rig.cluster.read(topic)) for topic in topics)
    yield Finding("dead letters", str(letters), "0", not letters)
    starts = [*run.notes["starts"], run.ended]
    delay = max(min(at for at in starts if at >= release) - release for release in run.notes["releases"])
    yield Finding("from release to work", f"{delay * 1000:.0f} ms", "<= 250 ms", delay <= 0.25)


def brief_use(rig: Rig) -> Iterator[Finding]:
    """Concurrency 200, and a 200 ms handler that holds a connection for 2 ms"""
    for when, rest in ("start", {"after": 0.198}), ("end", {"before": 0.198}):
        guarded, bare = (_run(rig, pools=pools, hold=0.002, **rest) for pools in (True, False))
        what = f"connection at the {when}: speed, against no `pools=`"
        yield share(what, guarded.rate("ends"), bare.rate("ends"), 0.9)
        yield share("the same, warm-up included", guarded.rate("ends", 0), bare.rate("ends", 0))
