"""The row about `concurrency="auto"`."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.backpressure.rig import Finding, Rig, Run, share

_PHASES = {"healthy": (32, 0.02), "slow": (8, 0.04), "recovered": (32, 0.02)}  # slots, and seconds a call
_FIXED = (4, 8, 12, 16, 24, 32, 40, 64, 128)


class Result(NamedTuple):
    rate: float
    latency: float


def varying_downstream(rig: Rig) -> Iterator[Finding]:
    """A downstream with 32 slots of 20 ms, then 8 of 40 ms, then 32 again, against fixed settings"""
    length = 2 * rig.seconds
    setup = {"topic": rig.backlog, "phase": length, "phases": list(_PHASES.values())}

    def run(concurrency: int | str) -> Run:
        return rig.run("varying_app", len(_PHASES) * length + 2, concurrency=concurrency, **setup)

    with ThreadPoolExecutor(1 + len(_FIXED)) as threads:  # they mostly sleep
        auto, *fixed = threads.map(run, ["auto", *_FIXED])
    for index, phase in enumerate(_PHASES):
        span = index * length, (index + 1) * length
        sweep = {limit: _result(each, *span) for limit, each in zip(_FIXED, fixed, strict=True)}
        top = max(result.rate for result in sweep.values())
        # Every setting past the downstream's capacity is as fast. The lowest has the latency to beat.
        best = min(limit for limit, result in sweep.items() if result.rate >= 0.97 * top)
        found = _result(auto, *span)  # with the time that it takes to adapt
        yield share(f"{phase}: speed, against the best fixed ({best})", found.rate, top, 0.9)
        yield share("the same, in the phase's second half", _result(auto, sum(span) / 2, span[1]).rate, top)
        ratio = found.latency / sweep[best].latency
        yield Finding("mean latency", f"{ratio:.2f}x ({found.latency * 1000:.0f} ms)", "<= 2x", ratio <= 2)


def _result(run: Run, start: float, end: float) -> Result:
    latencies = [latency for ended, latency in run.notes["calls"] if start <= ended < end]
    return Result(len(latencies) / (end - start), statistics.mean(latencies))
