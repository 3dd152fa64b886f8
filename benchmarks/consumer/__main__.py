"""Run the workloads that are named, or else the headline ones, and print Markdown tables.

The exit status is 1 if a run fails or a target is missed.
"""

import json
import os
import platform
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.consumer import chart, measure, report
from benchmarks.consumer.contestants import CONTESTANTS, default_python, install
from benchmarks.consumer.services import Services
from benchmarks.consumer.workloads import EXTRA, HEADLINE, WORKLOADS
from tests.services import jvm, processes

Entry = tuple[str, str]  # a workload and a contestant


@click.command(
    help=__doc__, epilog=f"Headline workloads: {', '.join(HEADLINE)}.\n\nExtra workloads: {', '.join(EXTRA)}."
)
@click.argument("workloads", nargs=-1, metavar="[WORKLOAD]...", type=click.Choice(list(WORKLOADS)))
@click.option("--all", "run_all", is_flag=True, help="Run the extra workloads too.")
@click.option(
    "-c",
    "--contestant",
    "contestants",
    multiple=True,
    type=click.Choice(list(CONTESTANTS)),
    help="Only these.",
)
@click.option("--rounds", default=3, type=click.IntRange(1, 25), show_default=True)
@click.option(
    "--extra-rounds", type=click.IntRange(1, 25), help="Rounds of the extra workloads.  [default: --rounds]"
)
@click.option(
    "--scale",
    default=1.0,
    type=click.FloatRange(0.05, 4),
    help="Multiply the number of records. Below 1, a run only shows that a contestant works.",
)
@click.option(
    "--python", default=default_python, help="What the Python contestants run on.  [default: 3.12 or later]"
)
@click.option(
    "--chart",
    "chart_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the chart in this file, such as docs/images/consumer.png.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path.home() / ".cache" / "guardian-consumer",
    help="Where the report and each run's figures are saved.  [default: ~/.cache/guardian-consumer]",
)
def main(
    workloads: tuple[str, ...],
    run_all: bool,
    contestants: tuple[str, ...],
    rounds: int,
    extra_rounds: int | None,
    scale: float,
    python: str,
    chart_path: Path | None,
    out: Path,
) -> None:
    entries = _select(set(WORKLOADS if run_all else workloads or HEADLINE), set(contestants or CONTESTANTS))
    if not entries:
        raise click.UsageError("none of those contestants takes part in those workloads")
    if chart_path and not any(name in chart.CHARTED for name, _ in entries):
        raise click.UsageError(f"--chart needs one of these workloads: {', '.join(chart.CHARTED)}")
    commands = {key: install(CONTESTANTS[key], python) for _, key in entries}
    rounds_of = {name: rounds if name in HEADLINE else extra_rounds or rounds for name, _ in entries}

    began, results = time.monotonic(), {}
    for brokers in sorted({WORKLOADS[name].brokers for name, _ in entries}):
        on_cluster = [(name, key) for name, key in entries if WORKLOADS[name].brokers == brokers]
        with Services(brokers) as services:
            results |= _measure(services, _schedule(on_cluster, rounds_of), commands, scale)

    counts = f"{rounds_of[entries[0][0]]}"
    if len(set(rounds_of.values())) > 1:
        counts += f" ({extra_rounds} for the extra workloads)"
    version = processes.run([python, "--version"]).stdout.strip()
    sections = [
        f"Medians of interleaved rounds: {counts}. {version}, Kafka {jvm.KAFKA_VERSION}, and "
        f"{os.cpu_count()} {platform.machine()} cores, which the servers share.",
        "\n".join(report.figures_table(results)),
        "\n".join(report.targets_table(results)),
        "\n".join(report.settings_table(results)),
        *(f"FAILED: {' '.join(entry)}" for entry in entries if entry not in results),
    ]
    click.echo(text := "\n\n".join(sections))
    out.mkdir(parents=True, exist_ok=True)
    (out / "report.md").write_text(text + "\n")
    (out / "figures.json").write_text(json.dumps({" ".join(entry): runs for entry, runs in results.items()}))
    if chart_path and any(name in chart.CHARTED for name, _ in results):
        chart.draw(results, chart_path)
    click.echo(f"\n{time.monotonic() - began:.0f} s. Saved in {out}", err=True)
    sys.exit("MISSED" in text or "FAILED" in text)


def _select(workloads: set[str], contestants: set[str]) -> list[Entry]:
    """The chosen contestants in the chosen workloads, and Guardian in those workloads' baselines."""
    baselines = {(WORKLOADS[name].baseline, "guardian") for name in workloads}
    return [
        (name, key)
        for name, workload in WORKLOADS.items()
        for key in workload.records
        if key in contestants and (name in workloads or (name, key) in baselines)
    ]


def _schedule(entries: list[Entry], rounds_of: dict[str, int]) -> list[Entry]:
    """Every run in order. Every other round goes backwards, so that no contestant is always first."""
    schedule = []
    for number in range(max(rounds_of.values())):
        runs = [
            (name, key)
            for repeat in range(max(workload.repeats for workload in WORKLOADS.values()))
            for name, key in entries
            if number < rounds_of[name] and repeat < WORKLOADS[name].repeats
        ]
        schedule += reversed(runs) if number % 2 else runs
    return schedule


def _measure(
    services: Services, schedule: list[Entry], commands: dict[str, list[Any]], scale: float
) -> report.Results:
    """An entry that fails in any round is not run again, and has no figures."""
    backlogs = {
        (name, key): replace(WORKLOADS[name].backlog, records=round(WORKLOADS[name].records[key] * scale))
        for name, key in schedule
    }
    _log("starting Kafka and writing the backlogs")  # all of them first, so that no run follows a write
    for (name, _), backlog in backlogs.items():
        if not WORKLOADS[name].live:
            services.topic(backlog)

    results: report.Results = {entry: [] for entry in schedule}
    for number, (name, key) in enumerate(schedule, 1):
        if (name, key) not in results:
            continue
        try:
            figures = measure.run(
                services, WORKLOADS[name], backlogs[name, key], CONTESTANTS[key], commands[key]
            )
        except measure.RunFailed as failure:
            del results[name, key]
            outcome = f"FAILED: {failure}"
        else:
            results[name, key].append(figures)
            outcome = ", ".join(f"{figure} {value:,.2f}" for figure, value in figures.items())
        _log(f"{number}/{len(schedule)} {name}, {key}: {outcome}")
    return results


def _log(message: str) -> None:
    click.echo(f"{time.strftime('%X')} {message}", err=True)


main()
