"""The figures of two runs side by side, and the targets that the run with limits must meet."""

import statistics
from collections import Counter

from benchmarks.match.slow_provider import BEFORE, INVITATIONS, Run
from tests.apps.players import Response


def comparison(on: Run, off: Run) -> str:
    columns = _figures(on), _figures(off)
    rows = [f"| {name} | {columns[0][name]} | {columns[1][name]} |" for name in columns[0]]
    return "\n".join(["", "| | PriorityLimits on | PriorityLimits off |", "|---|---|---|", *rows])


def targets(run: Run) -> dict[str, bool]:
    slow, last = [measurement for measurement in run.measurements if measurement.slow], run.measurements[-1]
    refusals = [response for response in run.invitations if response.status == 429]
    rushed = Counter(response.status for response in run.rush)
    return {
        "partitions pause": any(measurement.paused for measurement in slow),
        "lag grows": max(measurement.backlog for measurement in slow) > slow[0].backlog + 50,
        "the budget tightens": any(
            measurement.budget and measurement.budget < INVITATIONS for measurement in slow
        ),
        "the API answers 429 with Retry-After": bool(refusals) and all(a.retry_after for a in refusals),
        "no join is refused": all(response.status == 201 for response in run.joins),
        "all of it recovers": (
            last.budget is None
            and not last.paused
            and last.backlog < INVITATIONS
            and all(response.status == 202 for response in run.invitations[-3 * INVITATIONS :])
        ),
        "health checks answer": all(response.status == 200 for response in run.health),
        "memory stays within 5%": max(m.megabytes for m in run.measurements) <= 1.05 * slow[0].megabytes,
        "exactly 20 of 2,000 get in": rushed[201] == 20 and rushed.keys() <= {201, 409, 429, 503},
    }


def _figures(run: Run) -> dict[str, str]:
    measurements = run.measurements
    return {
        "Invitations refused (429)": _latency(run.invitations, 429),
        "Invitations accepted": _latency(run.invitations, 202),
        "Joins accepted": _latency(run.joins, 201),
        "Health checks": _latency(run.health, 200),
        "Longest wait for a notification": f"{run.longest_delay:.1f} s",
        "Backlog: peak, and at the end": f"{max(m.backlog for m in measurements)}, {measurements[-1].backlog}",
        "Memory: before the slowness, and peak": (
            f"{measurements[BEFORE - 1].megabytes:.0f} MB, {max(m.megabytes for m in measurements):.0f} MB"
        ),
        "Rush: joined": _latency(run.rush, 201),
        "Rush: full": _latency(run.rush, 409),
        "Rush: refused (503)": _latency(run.rush, 503),
    }


def _latency(responses: list[Response], status: int) -> str:
    """How many had the status, and their median and 99th percentile."""
    times = sorted(response.seconds * 1000 for response in responses if response.status == status)
    if not times:
        return "none"
    return f"{len(times):,}: {statistics.median(times):,.1f} / {times[int(len(times) * 0.99)]:,.1f} ms"
