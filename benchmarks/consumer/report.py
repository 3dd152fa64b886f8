"""The figures as Markdown, and the targets as ratios."""

import contextlib
import statistics
from collections import Counter
from collections.abc import Callable, Iterator

from benchmarks.consumer.field import FIELD
from benchmarks.consumer.heat import Figures
from benchmarks.consumer.workloads import WORK, WORKLOADS

Results = dict[tuple[str, str], list[Figures]]  # by workload and contestant


def median(results: Results, row: str, figure: str = "rate", who: str = "guardian") -> float:
    return statistics.median(figures[figure] for figures in results[row, who])


def figures(results: Results) -> Iterator[str]:
    yield "| Workload | Contestant | Records/s | Range | CPU, µs a record | Peak MB | Guarantees |"
    yield "|---|---|--:|--:|--:|--:|---|"
    for row, workload in WORKLOADS.items():
        title = f"{row}: {workload.title}"
        for who in (who for who in workload.records if (row, who) in results):
            if workload.live:
                p50, p99, idle = (median(results, row, figure, who) for figure in ("p50", "p99", "idle"))
                low, *_, high = sorted(2 * [each["p99"] for each in results[row, who]])
                cells = f"p50 {p50:.1f} ms, p99 {p99:.1f} ms | {low:.1f} to {high:.1f} | idle: {idle:.1%}"
            else:
                low, *_, high = sorted(2 * [each["rate"] for each in results[row, who]])
                rate, cpu = (median(results, row, figure, who) for figure in ("rate", "cpu"))
                cells = f"{rate:,.0f} | {low:,.0f} to {high:,.0f} | {cpu:,.1f}"
            memory = median(results, row, "memory", who)
            yield f"| {title} | {FIELD[who].label} | {cells} | {memory:.0f} | {FIELD[who].guarantees} |"
            title = ""


def targets(results: Results) -> Iterator[str]:
    """Those whose figures were all measured."""
    yield "| Guardian | Measured | Target | |\n|---|--:|--:|---|"
    for what, measure, form, bound in _targets(results):
        with contextlib.suppress(KeyError):
            value = measure()
            if bound:
                met = value >= bound[1] if bound[0] == ">=" else value <= bound[1]
                judged = f"{bound[0]} {form.format(bound[1])} | {'met' if met else 'MISSED'}"
            yield f"| {what} | {form.format(value)} | {judged if bound else ' |'} |"


def _targets(results: Results) -> list[tuple[str, Callable[[], float], str, tuple[str, float] | None]]:
    def of(row: str, figure: str = "rate", who: str = "guardian") -> float:
        return median(results, row, figure, who)

    def paired(figure: str, entry: tuple[str, str], base: tuple[str, str] = ("S1", "guardian")) -> float:
        """Each heat against the one run beside it, so that most changes in the host's speed cancel out."""
        pairs = zip(results[entry], results[base], strict=True)
        return statistics.median(one[figure] / other[figure] for one, other in pairs)

    def lead(row: str) -> float:
        peers = [who for who in WORKLOADS[row].records if FIELD[who].kind == "peer"]
        return of(row) / max(of(row, who=who) for who in peers)

    def order_limit() -> float:
        keys = WORKLOADS["skew-work"].load_for("guardian").key_numbers()
        return len(keys) / (max(Counter(keys).values()) * WORK)

    times, part, poll = "{:.2f}x", "{:.1%}", ("S1", "poll")
    return [
        ("S1, against the fastest framework", lambda: lead("S1"), times, (">=", 3.5)),
        ("S1, against the `poll()` loop", lambda: paired("rate", ("S1", "guardian"), poll), times, None),
        (
            "Batches, against the `poll()` loop",
            lambda: paired("rate", ("batch", "guardian-batch"), poll),
            times,
            (">=", 1),
        ),
        (
            "Calls that await, against the fastest framework's S1",
            lambda: of("awaits") / of("S1") * lead("S1"),
            times,
            None,
        ),
        (
            "Batches that await, against the `poll()` loop",
            lambda: of("awaits", who="guardian-batch") / of("S1", who="poll"),
            times,
            None,
        ),
        ("S2, against the fastest framework", lambda: lead("S2"), times, (">=", 1)),
        ("S2, against the ideal 6,400/s", lambda: of("S2") / 6400, part, (">=", 0.93)),
        ("S3, against the fastest framework", lambda: lead("S3"), times, (">=", 4)),
        ("S4, against S2", lambda: of("S4") / of("S2"), part, (">=", 0.95)),
        ("S4-three, against S2-three", lambda: of("S4-three") / of("S2-three"), part, (">=", 0.95)),
        *(
            (f"{row}, bytes fetched against handled", lambda row=row: of(row, "fetched"), times, ("<=", 2))
            for row, workload in WORKLOADS.items()
            if workload.max_in_flight
        ),
        (
            "S5, p99 above the `poll()` loop's",
            lambda: of("S5", "p99") - of("S5", "p99", "poll"),
            "{:.1f} ms",
            ("<=", 5),
        ),
        ("Idle, share of a core", lambda: of("S5", "idle"), part, ("<=", 0.02)),
        (
            "CPU a record, 800 partitions against 8",
            lambda: paired("cpu", ("partitions", "guardian")),
            times,
            ("<=", 1.25),
        ),
        (
            "CPU a record, distinct keys against 10,000",
            lambda: paired("cpu", ("keys", "guardian")),
            times,
            ("<=", 1.25),
        ),
        ("CPU a record, Zipf keys against even", lambda: of("skew", "cpu") / of("S1", "cpu"), times, None),
        (
            "S2 with Zipf keys, against what key order allows",
            lambda: of("skew-work") / order_limit(),
            part,
            None,
        ),
        ("Four processes, against one", lambda: of("scale") / of("S2"), times, (">=", 3.6)),
    ]
