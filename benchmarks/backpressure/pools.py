"""The scenarios for a shared PostgreSQL pool."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.backpressure.harness import PARTITIONS, Harness, Measurement, Run, compare_rates

_MAX_POLL_INTERVAL = 3


def _run(harness: Harness, **setup: Any) -> Run:
    return harness.run("pooled_app", topic=harness.backlog, url=harness.database, **setup)


def shared_pool(harness: Harness) -> Iterator[Measurement]:
    """Concurrency 200 holds a pool of 20 for 20 ms a record, beside an API with 50 requests/s"""
    with_pools, without_pools = (
        _run(harness, pools=pools, hold=0.02, requests=50) for pools in (True, False)
    )
    timeouts = len(with_pools.observations["timeouts"])
    yield Measurement("pool timeouts, at 1 s", str(timeouts), "0", not timeouts)
    wait, wait_without = _p99_wait(with_pools), _p99_wait(without_pools)
    measured = f"{wait / wait_without:.1%} ({wait * 1000:.1f} ms of {wait_without * 1000:.0f} ms)"
    yield Measurement(
        "the API's p99 wait, against no `pools=`", measured, "<= 10%", wait <= wait_without / 10
    )
    yield compare_rates(
        "speed, against no `pools=`", with_pools.rate("ends"), without_pools.rate("ends"), 0.8
    )


def _p99_wait(run: Run) -> float:
    waits = [
        wait for requested_at, wait in run.observations["waits"] if run.began <= requested_at < run.ended
    ]
    return statistics.quantiles(waits, n=100)[-1]


def exhausted_pool(harness: Harness) -> Iterator[Measurement]:
    """Twice, something else holds the whole pool for 3 x `max.poll.interval.ms`"""
    kafka, held = {"max.poll.interval.ms": _MAX_POLL_INTERVAL * 1000}, 3 * _MAX_POLL_INTERVAL
    run = _run(
        harness,
        seconds=2 * (2 + held) + 4,
        pools=True,
        hold=0.02,
        exhaustions=2,
        exhausted_for=held,
        kafka=kafka,
    )
    paused = min(run.observations["paused"])
    yield Measurement("partitions paused", str(paused), str(PARTITIONS), paused == PARTITIONS)
    rebalances = run.log.count("assigned") - 1 + run.log.count("lost")
    yield Measurement("rebalances", str(rebalances), "0", not rebalances)
    topics = [name for name in harness.cluster.admin.list_topics(timeout=30).topics if run.group in name]
    dead_letters = sum(len(harness.cluster.read(topic)) for topic in topics)
    yield Measurement("dead letters", str(dead_letters), "0", not dead_letters)
    starts = [*run.observations["starts"], run.ended]
    delay = max(
        min(at for at in starts if at >= release) - release for release in run.observations["releases"]
    )
    yield Measurement("from release to work", f"{delay * 1000:.0f} ms", "<= 250 ms", delay <= 0.25)


def short_pool_use(harness: Harness) -> Iterator[Measurement]:
    """Concurrency 200, and a 200 ms handler that holds a connection for 2 ms"""
    for when, sleep in ("start", {"after": 0.198}), ("end", {"before": 0.198}):
        with_pools, without_pools = (
            _run(harness, pools=pools, hold=0.002, **sleep) for pools in (True, False)
        )
        what = f"connection at the {when}: speed, against no `pools=`"
        yield compare_rates(what, with_pools.rate("ends"), without_pools.rate("ends"), 0.9)
        yield compare_rates(
            "the same, warm-up included", with_pools.rate("ends", 0), without_pools.rate("ends", 0)
        )
