"""The figures, the targets and the contestants' settings, as Markdown tables."""

import statistics
from collections.abc import Callable, Iterator
from operator import ge, gt, le
from typing import NamedTuple

from benchmarks.consumer.contestants import CONTESTANTS
from benchmarks.consumer.measure import Figures
from benchmarks.consumer.workloads import WORKLOADS

Results = dict[tuple[str, str], list[Figures]]  # by workload and contestant: the figures of each run

_COMPARISONS = {">=": ge, ">": gt, "<=": le}
_TIMES, _PERCENT, _MILLISECONDS = "{:.2f}x", "{:.1%}", "{:.1f} ms"


class Target(NamedTuple):
    workload: str
    what: str
    measure: Callable[[str], float]  # takes the workload, and raises KeyError if a figure was not measured
    format: str
    comparison: str = ""  # none for a figure that is only reported
    bound: float = 0


def median(results: Results, workload: str, contestant: str = "guardian", figure: str = "rate") -> float:
    return statistics.median(figures[figure] for figures in results[workload, contestant])


def figures_table(results: Results) -> Iterator[str]:
    yield "| Workload | Contestant | Records/s | Range | CPU, µs a record | Peak MB | Guarantees |"
    yield "|---|---|--:|--:|--:|--:|---|"
    for name, workload in WORKLOADS.items():
        title = f"`{name}`: {workload.title}"
        for key in workload.records:
            if not (runs := results.get((name, key))):
                continue
            medians = {figure: median(results, name, key, figure) for figure in runs[0]}
            if workload.live:
                p99s = [run["p99"] for run in runs]
                cells = [
                    f"p50 {medians['p50']:.1f} ms, p99 {medians['p99']:.1f} ms",
                    f"{min(p99s):.1f} to {max(p99s):.1f}",
                    f"idle: {medians['idle']:.1%}",
                ]
            else:
                rates = [run["rate"] for run in runs]
                cells = [
                    f"{medians['rate']:,.0f}",
                    f"{min(rates):,.0f} to {max(rates):,.0f}",
                    f"{medians['cpu']:,.1f}",
                ]
            contestant = CONTESTANTS[key]
            guarantees = contestant.guarantees.replace(
                "at least", "exactly" if workload.exactly_once else "at least"
            )
            yield _row(title, contestant.label, *cells, f"{medians['memory']:.0f}", guarantees)
            title = ""


def targets_table(results: Results) -> Iterator[str]:
    """Leaves out a target unless all of its figures were measured."""
    yield "| Workload | Guardian | Measured | Target | |"
    yield "|---|---|--:|--:|---|"
    for target in _targets(results):
        try:
            value = target.measure(target.workload)
        except KeyError:
            continue
        bound = verdict = ""
        if target.comparison:
            bound = f"{target.comparison} {target.format.format(target.bound)}"
            verdict = "met" if _COMPARISONS[target.comparison](value, target.bound) else "MISSED"
        yield _row(f"`{target.workload}`", target.what, target.format.format(value), bound, verdict)


def settings_table(results: Results) -> Iterator[str]:
    yield "| Contestant | `-c` | Settings |"
    yield "|---|---|---|"
    measured = {key for _, key in results}
    for key, contestant in CONTESTANTS.items():
        if key in measured:
            yield _row(contestant.label, f"`{key}`", contestant.settings)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _targets(results: Results) -> list[Target]:
    def figure(name: str) -> Callable[[str], float]:
        return lambda workload: median(results, workload, figure=name)

    def against(*contestants: str) -> Callable[[str], float]:
        """Guardian's rate against that of the fastest of these."""
        return lambda workload: (
            median(results, workload) / max(median(results, workload, each) for each in contestants)
        )

    def against_baseline(workload: str) -> float:
        return median(results, workload) / median(results, WORKLOADS[workload].baseline)

    def paired(name: str) -> Callable[[str], float]:
        """Each run against the one beside it, so that most changes in the host's speed cancel out."""

        def ratio(workload: str) -> float:
            runs, baseline = results[workload, "guardian"], results[WORKLOADS[workload].baseline, "guardian"]
            return statistics.median(
                one[name] / other[name] for one, other in zip(runs, baseline, strict=True)
            )

        return ratio

    def against_key_order(workload: str) -> float:
        return median(results, workload) / median(results, workload, figure="key_order_limit")

    def added_latency(workload: str) -> float:
        return median(results, workload, figure="p99") - median(results, workload, "poll", "p99")

    http_peers = [key for key in WORKLOADS["http"].records if CONTESTANTS[key].kind == "peer"]
    per_record_peers = [key for key in http_peers if CONTESTANTS[key].variant != "concurrent"]
    java = against("parallel-consumer")
    return [
        Target("postgres", "Against the limit", against("limit"), _PERCENT, ">=", 0.75),
        Target("postgres", "Against Quix Streams", against("quix-sink"), _TIMES, ">", 1),
        Target("postgres", "Against FastStream", against("faststream-batches"), _TIMES, ">", 1),
        Target("http", "Against the limit", against("limit"), _PERCENT, ">=", 0.9),
        Target("http", "Against the fastest Python peer", against(*http_peers), _TIMES, ">", 1),
        Target(
            "http", "Against the fastest with a handler for each record", against(*per_record_peers), _TIMES
        ),
        Target("wait-64", "Against parallel-consumer", java, _TIMES, ">=", 1),
        Target("wait-1000", "Against parallel-consumer", java, _TIMES, ">=", 1.5),
        Target("await-once", "Against Quix Streams with no work", against("quix"), _TIMES, ">=", 1.25),
        Target("await-batches", "Against FastStream", against("faststream-ack-first"), _TIMES, ">=", 1),
        Target("skewed-keys", "Against what key order allows", against_key_order, _PERCENT, ">=", 0.9),
        Target("distinct-keys", "CPU a record, against 10,000 keys", paired("cpu"), _TIMES, "<=", 1.25),
        Target("many-partitions", "CPU a record, against 8 partitions", paired("cpu"), _TIMES, "<=", 1.25),
        Target("tracing", "Tracing on, nothing sampled: against none", paired("rate"), _PERCENT, ">=", 0.9),
        Target("tracing-headers", "The same, with a context to read", paired("rate"), _PERCENT),
        Target("small-limit", "Against `wait-64`", against_baseline, _PERCENT, ">=", 0.95),
        Target(
            "three-brokers-small-limit", "Against `three-brokers`", against_baseline, _PERCENT, ">=", 0.95
        ),
        *(
            Target(name, "Bytes fetched, against bytes handled", figure("fetched"), _TIMES, "<=", 2)
            for name, workload in WORKLOADS.items()
            if workload.max_in_flight
        ),
        Target("latency", "p99, above the `poll()` loop's", added_latency, _MILLISECONDS, "<=", 5),
        Target("latency", "Share of a core while idle", figure("idle"), _PERCENT, "<=", 0.02),
        Target("exactly-once", "Against at least once", paired("rate"), _PERCENT, ">=", 0.85),
        Target("exactly-once", "Against Quix Streams", against("quix-exactly-once"), _TIMES, ">=", 20),
        Target("exactly-once-latency", "p99, to a committed output", figure("p99"), _MILLISECONDS, "<=", 500),
        Target("four-processes", "Against one process", against_baseline, _TIMES, ">=", 3.6),
    ]
