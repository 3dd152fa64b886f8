"""Each target checks a throttled run, given the unthrottled one. `load` is an index into `Scenario.loads`."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.freshness.series import Series

SETTLED = 60  # steady-state figures are taken from this second on


class Finding(NamedTuple):
    text: str
    met: bool


Target = Callable[[Series, Series], Finding]


def peak(limit: float | None) -> Target:
    def check(run: Series, _: Series) -> Finding:
        text = f"peak {'' if run.drained else '~'}{run.peak:.2f}"
        if limit is None:
            return Finding(f"{text} (no target)", True)
        return Finding(f"{text} (<= {limit})", run.drained and run.peak <= limit)

    check.needs_drain = True
    return check


def work(run: Series, unthrottled: Series) -> Finding:
    ratio = sum(run.handled[: run.seconds]) / sum(unthrottled.handled[: run.seconds])
    return Finding(f"work {ratio:.1%} (>= 95%)", ratio >= 0.95)


def work_until(second: int) -> Target:
    """For a load that falls below capacity: only the unthrottled run then has a stale backlog to work on."""

    def check(run: Series, unthrottled: Series) -> Finding:
        ratio, whole = (
            sum(run.handled[:end]) / sum(unthrottled.handled[:end]) for end in (second, run.seconds)
        )
        return Finding(f"work {ratio:.1%} until the drop (>= 95%), {whole:.1%} in all", ratio >= 0.95)

    return check


def steady_rate(limit: float, window: int = 1) -> Target:
    """Standard deviation / mean of the records admitted in each `window` of seconds."""

    def check(run: Series, _: Series) -> Finding:
        admitted = run.all_admitted
        rates = [sum(admitted[at : at + window]) for at in range(SETTLED, run.seconds - window + 1, window)]
        variation = statistics.pstdev(rates) / max(statistics.mean(rates), 1e-9)
        return Finding(f"rate varies {variation:.1%} (<= {limit:.0%})", any(rates) and variation <= limit)

    return check


def refused(limit: float) -> Target:
    def check(run: Series, _: Series) -> Finding:
        if run.signal_seconds < 0.9 * run.seconds:
            return Finding(f"had a signal from the watcher for only {run.signal_seconds} s", False)
        count = sum(run.all_refused)
        fraction = count / (count + sum(run.all_admitted))
        return Finding(f"refused {count}, {fraction:.2%} (<= {limit:.0%})", fraction <= limit)

    return check


def refusals_end(at: int, within: int) -> Target:
    def check(run: Series, _: Series) -> Finding:
        if not any(run.all_refused[at - 5 : at]):
            return Finding(f"was not throttled at {at} s", False)
        after = max(second + 1 for second, count in enumerate(run.all_refused) if count) - at
        return Finding(f"nothing refused from {max(after, 0)} s after (<= {within})", after <= within)

    return check


def not_refused(load: int, name: str) -> Target:
    def check(run: Series, _: Series) -> Finding:
        count = sum(run.refused[load][SETTLED:])
        return Finding(f"{name} refused {count} (0)", count == 0)

    return check


def max_share(load: int, name: str, limit: float) -> Target:
    def check(run: Series, _: Series) -> Finding:
        fraction = sum(run.admitted[load][SETTLED:]) / max(sum(run.all_admitted[SETTLED:]), 1)
        return Finding(f"{name} is {fraction:.1%} of admitted (<= {limit:.0%})", fraction <= limit)

    return check


def equal_shares(loads: list[int], limit: float) -> Target:
    def check(run: Series, _: Series) -> Finding:
        counts = [sum(run.admitted[load][SETTLED:]) for load in loads]
        spread = max(counts) / max(min(counts), 1) - 1
        return Finding(f"shares differ {spread:.1%} (<= {limit:.0%})", min(counts) > 0 and spread <= limit)

    return check


def keeps_rate(load: int, limit: float) -> Target:
    def check(run: Series, _: Series) -> Finding:
        admitted = sum(run.admitted[load][SETTLED:])
        fraction = admitted / (admitted + sum(run.refused[load][SETTLED:]))
        return Finding(f"keeps {fraction:.0%} of its rate (>= {limit:.0%})", fraction >= limit)

    return check


def no_budget_gap(since: int) -> Target:
    def check(run: Series, _: Series) -> Finding:
        gaps = run.limit[0][since - 1 :].count(None)
        return Finding(f"{gaps} s without a budget (0)", gaps == 0)

    return check


def reports_uncontrolled(load: int, tolerance: float) -> Target:
    def check(run: Series, _: Series) -> Finding:
        reported = statistics.median(each["uncontrolled"] if each else 0 for each in run.published[SETTLED:])
        actual = statistics.mean(run.admitted[load][SETTLED:])
        text = f"reports {reported:.0f}/s uncontrolled ({actual:.0f} +- {tolerance:.0%})"
        return Finding(text, abs(reported - actual) <= tolerance * actual)

    return check


def none_uncontrolled(run: Series, _: Series) -> Finding:
    reported = [each["uncontrolled"] for each in run.published if each]
    most = max(reported, default=0)
    return Finding(f"reports {most:.0f}/s uncontrolled (0)", bool(reported) and most == 0)


def none_expired(load: int) -> Target:
    def check(run: Series, _: Series) -> Finding:
        count = run.failed[load]
        return Finding(f"{count} expired (0), the slowest send took {run.longest_send:.1f} s", count == 0)

    return check


def retry_after(load: int) -> Target:
    def check(run: Series, _: Series) -> Finding:
        count, other = sum(run.refused[load]), run.failed[load]
        text = f"{count} answers of 429 with Retry-After, {other} other failures (0)"
        return Finding(text, count > 0 and other == 0)

    return check


def fresh_again(returned: int, capacity: float, limit: float) -> Target:
    """Refusing everything would take as long as it takes to handle the backlog that the group returns to."""

    def check(run: Series, _: Series) -> Finding:
        best = (sum(run.all_admitted[:returned]) - sum(run.handled[:returned])) / capacity
        stale = [second + 1 for second, age in enumerate(run.age) if (age or 0) > run.max_age]
        took = max(stale, default=returned) - returned
        text = f"fresh after {took} s, {took / max(best, 1):.2f}x refusing everything (<= {limit})"
        return Finding(text, run.drained and took <= limit * best)

    check.needs_drain = True
    return check


def capacity_estimate(since: int, actual: float, tolerance: float) -> Target:
    """Every capacity that the watcher gives as the reason for a budget."""

    def check(run: Series, _: Series) -> Finding:
        reasons = " ".join(each["reason"] for each in run.published[since:] if each)
        rates = [int(rate.replace(",", "")) for rate in re.findall(r"can take ([\d,]+)/s", reasons)]
        if not rates:
            return Finding("the watcher named no capacity", False)
        text = (
            f"capacity taken as {min(rates)}/s at least, {max(rates)}/s at most ({actual} +- {tolerance:.0%})"
        )
        return Finding(text, all(abs(rate - actual) <= tolerance * actual for rate in rates))

    return check
