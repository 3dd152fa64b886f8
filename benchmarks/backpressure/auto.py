"""The scenario for `concurrency="auto"`."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.backpressure.harness import Harness, Measurement, Run, compare_rates

_PHASES = {"healthy": (32, 0.02), "slow": (8, 0.04), "recovered": (32, 0.02)}  # slots, and seconds a call
_FIXED = (4, 8, 12, 16, 24, 32, 40, 64, 128)


class Result(NamedTuple):
    rate: float
    latency: float


def varying_downstream(harness: Harness) -> Iterator[Measurement]:
    """A downstream with 32 slots of 20 ms, then 8 of 40 ms, then 32 again, against fixed settings"""
    phase_seconds = 2 * harness.seconds
    setup = {"topic": harness.backlog, "phase": phase_seconds, "phases": list(_PHASES.values())}

    def run(concurrency: int | str) -> Run:
        return harness.run("varying_app", len(_PHASES) * phase_seconds + 2, concurrency=concurrency, **setup)

    # The consumers mostly sleep, so they can all run at once.
    with ThreadPoolExecutor(1 + len(_FIXED)) as threads:
        auto, *fixed = threads.map(run, ["auto", *_FIXED])
    for index, phase in enumerate(_PHASES):
        period = index * phase_seconds, (index + 1) * phase_seconds
        by_limit = {limit: _result(each, *period) for limit, each in zip(_FIXED, fixed, strict=True)}
        top_rate = max(result.rate for result in by_limit.values())
        # All settings above the downstream's capacity are equally fast, and the lowest has the least latency.
        best = min(limit for limit, result in by_limit.items() if result.rate >= 0.97 * top_rate)
        with_auto = _result(auto, *period)  # including the time that it takes to adapt
        yield compare_rates(f"{phase}: speed, against the best fixed ({best})", with_auto.rate, top_rate, 0.9)
        yield compare_rates(
            "the same, in the phase's second half", _result(auto, sum(period) / 2, period[1]).rate, top_rate
        )
        ratio = with_auto.latency / by_limit[best].latency
        yield Measurement(
            "mean latency", f"{ratio:.2f}x ({with_auto.latency * 1000:.0f} ms)", "<= 2x", ratio <= 2
        )


def _result(run: Run, start: float, end: float) -> Result:
    latencies = [latency for ended, latency in run.observations["calls"] if start <= ended < end]
    return Result(len(latencies) / (end - start), statistics.mean(latencies))
