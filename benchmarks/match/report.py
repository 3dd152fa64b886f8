"""The figures of two runs side by side, and the claims that the run with limits must bear out."""

import statistics
from collections import Counter

from benchmarks.match.chain import BEFORE, INVITATIONS, Run
from tests.apps.players import Answer


def comparison(on: Run, off: Run) -> str:
    columns = _figures(on), _figures(off)
    rows = [f"| {name} | {columns[0][name]} | {columns[1][name]} |" for name in columns[0]]
    return "\n".join(["", "| | Limits on | Limits off |", "|---|---|---|", *rows])


def verdicts(run: Run) -> dict[str, bool]:
    slow, last = [moment for moment in run.moments if moment.slow], run.moments[-1]
    refusals = [answer for answer in run.invitations if answer.status == 429]
    rushed = Counter(answer.status for answer in run.rush)
    return {
        "partitions pause": any(moment.paused for moment in slow),
        "lag grows": max(moment.backlog for moment in slow) > slow[0].backlog + 50,
        "the budget tightens": any(moment.budget and moment.budget < INVITATIONS for moment in slow),
        "the API answers 429 with Retry-After": bool(refusals) and all(a.retry_after for a in refusals),
        "no join is refused for it": all(answer.status == 201 for answer in run.joins),
        "all of it recovers": (
            last.budget is None
            and not last.paused
            and last.backlog < INVITATIONS
            and all(answer.status == 202 for answer in run.invitations[-3 * INVITATIONS :])
        ),
        "health checks answer": all(answer.status == 200 for answer in run.health),
        "memory stays within 5%": max(m.megabytes for m in run.moments) <= 1.05 * slow[0].megabytes,
        "exactly 20 of 2,000 get in": rushed[201] == 20 and rushed.keys() <= {201, 409, 429, 503},
    }


def _figures(run: Run) -> dict[str, str]:
    moments = run.moments
    return {
        "Invitations refused (429)": _latency(run.invitations, 429),
        "Invitations accepted": _latency(run.invitations, 202),
        "Joins accepted": _latency(run.joins, 201),
        "Health checks": _latency(run.health, 200),
        "Longest wait for a notification": f"{run.longest_delay:.1f} s",
        "Backlog: peak, and at the end": f"{max(m.backlog for m in moments)}, {moments[-1].backlog}",
        "Memory: before the slowness, and peak": (
            f"{moments[BEFORE - 1].megabytes:.0f} MB, {max(m.megabytes for m in moments):.0f} MB"
        ),
        "Rush: joined": _latency(run.rush, 201),
        "Rush: full": _latency(run.rush, 409),
        "Rush: refused (503)": _latency(run.rush, 503),
    }


def _latency(answers: list[Answer], status: int) -> str:
    """How many had the status, and their median and 99th percentile."""
    times = sorted(answer.seconds * 1000 for answer in answers if answer.status == status)
    if not times:
        return "none"
    return f"{len(times):,}: {statistics.median(times):,.1f} / {times[int(len(times) * 0.99)]:,.1f} ms"
