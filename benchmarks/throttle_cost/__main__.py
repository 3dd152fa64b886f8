"""Measure what the gate and the JVM client cost under a budget that is not reached, and print a Markdown table."""

import statistics
import sys

import click

from benchmarks.throttle_cost import gate, java
from tests.produce.budgets import publishing
from tests.services import kafka

BUDGET = 10_000_000
MAX_ADDED_MS = 2
MIN_SPEED = 0.9


@click.command(help=__doc__)
@click.option(
    "--seconds",
    default=56,
    type=click.IntRange(20, 600),
    show_default=True,
    help="Time under load: a fifth for the gate, and the rest for Java.",
)
def main(seconds: int) -> None:
    with kafka.start(java_options=("-Xmx1g",)) as cluster, publishing(cluster) as budgets:
        # The gate goes first, since the broker stays busy for a while after Java's load.
        rows = _gate_rows(gate.measure(budgets, BUDGET, seconds / 5))
        rows.append(_java_row(java.measure(budgets, BUDGET, seconds * 4 / 5)))
    click.echo("| What | Without | With | Measured | Target | Result |\n" + "|---" * 6 + "|")
    for row in rows:
        click.echo(f"| {' | '.join(row)} |")
    sys.exit(any(row[-1] == "MISSED" for row in rows))


def _gate_rows(pairs: list[tuple[float, float]]) -> list[list[str]]:
    percentiles = [statistics.quantiles(side, n=100) for side in zip(*pairs, strict=True)]
    rows = []
    for percent in 50, 99:
        plain, gated = (side[percent - 1] * 1000 for side in percentiles)
        what = f"The gate behind nginx: p{percent} of {len(pairs):,} requests"
        target = (
            [f"< {MAX_ADDED_MS} ms", _result(gated - plain < MAX_ADDED_MS)] if percent == 99 else ["", ""]
        )
        rows.append([what, f"{plain:.2f} ms", f"{gated:.2f} ms", f"adds {gated - plain:.2f} ms", *target])
    return rows


def _java_row(rounds: list[tuple[float, float]]) -> list[str]:
    low, ratio, high = statistics.quantiles(with_jar / without for without, with_jar in rounds)
    return [
        f"The jar in a Java producer: median of {len(rounds)} rounds",
        *(f"{statistics.median(side):,.0f}/s" for side in zip(*rounds, strict=True)),
        f"{ratio:.0%} (quartiles {low:.0%} to {high:.0%})",
        f">= {MIN_SPEED:.0%}",
        _result(ratio >= MIN_SPEED),
    ]


def _result(met: bool) -> str:
    return "met" if met else "MISSED"


if __name__ == "__main__":
    main()
