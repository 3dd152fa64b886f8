"""Run the workloads that are named, or all of them. The status is 1 if a heat fails or a target is missed."""

import functools
import json
import os
import platform
import sys
import time
from pathlib import Path

import click

from benchmarks.consumer import chart, heat, report
from benchmarks.consumer.field import FIELD, default_python, environment
from benchmarks.consumer.workloads import WORKLOADS, Load
from tests.services import jvm, kafka, processes

Entry = tuple[str, str]  # a workload and a contestant

# Full batches of the Java producer's size, however many partitions there are.
_BATCHES = {"batch.size": 16384, "linger.ms": 10_000, "queue.buffering.max.messages": 1_000_000}
# Targets hold these within a quarter of each other, and a shared host's speed varies by more. So they run back to
# back, three times a round.
_THRICE = [
    ("S1", "poll"),
    ("batch", "guardian-batch"),
    ("keys", "guardian"),
    ("S1", "guardian"),
    ("partitions", "guardian"),
]
_BROKER = {"log.retention.check.interval.ms": 300_000, "log.cleaner.backoff.ms": 15_000}  # Kafka's defaults


@click.command(help=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}")
@click.argument("rows", nargs=-1, metavar="[WORKLOAD]...", type=click.Choice(list(WORKLOADS), False))
@click.option(
    "-c", "--contestant", "chosen", multiple=True, type=click.Choice(list(FIELD)), help="Only these."
)
@click.option("--rounds", default=5, type=click.IntRange(1, 25), show_default=True)
@click.option(
    "--python", default=default_python, help="What all contestants run on.  [default: 3.12 or later]"
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path.home() / ".cache" / "guardian-consumer",
    help="Where the report, the figures and the chart go.  [default: ~/.cache/guardian-consumer]",
)
def main(rows: tuple[str, ...], chosen: tuple[str, ...], rounds: int, python: str, out: Path) -> None:
    entries = [
        (row, who)
        for row, workload in WORKLOADS.items()
        for who in workload.records
        if row in (rows or WORKLOADS) and who in (chosen or FIELD)
    ]
    if not entries:
        raise click.UsageError("none of those contestants takes part in those workloads")
    pythons = {who: environment(python, FIELD[who].requirements) for _, who in entries}
    began, results = time.monotonic(), {}
    for brokers in sorted({WORKLOADS[row].brokers for row, _ in entries}):
        stage = [entry for entry in entries if WORKLOADS[entry[0]].brokers == brokers]
        results |= _measure(stage, brokers, rounds, pythons)

    version = processes.run([python, "--version"]).stdout.strip()
    lines = [
        f"Medians of {rounds} interleaved rounds. {version}, Kafka {jvm.KAFKA_VERSION}, "
        f"{os.cpu_count()} {platform.machine()} cores shared with the brokers.\n",
        *report.figures(results),
        "",
        *report.targets(results),
        *(f"\nFAILED: {' '.join(entry)}" for entry in entries if entry not in results),
    ]
    click.echo(text := "\n".join(lines))
    out.mkdir(parents=True, exist_ok=True)
    (out / "report.md").write_text(text + "\n")
    (out / "figures.json").write_text(json.dumps({" ".join(entry): each for entry, each in results.items()}))
    drawn = chart.draw(results, out / "consumer.png")
    click.echo(
        f"\n{time.monotonic() - began:.0f} s. Saved in {out}{', with a chart' if drawn else ''}", err=True
    )
    sys.exit("MISSED" in text or "FAILED" in text)


def _measure(entries: list[Entry], brokers: int, rounds: int, pythons: dict[str, Path]) -> report.Results:
    """An entry that fails in any round has no figures."""
    results: report.Results = {entry: [] for entry in entries}
    with kafka.start(brokers, _BROKER, java_options=("-Xmx2g",) if brokers == 1 else jvm.LIGHT) as cluster:

        @functools.cache
        def backlog(load: Load) -> str:
            click.echo(f"{time.strftime('%X')} writing {load}", err=True)
            topic = cluster.create_topic(load.partitions)
            cluster.produce(topic, load.contents(), _BATCHES)
            return topic

        for row, who in entries:
            if not WORKLOADS[row].live:
                backlog(WORKLOADS[row].load_for(who))
        order = [entry for entry in entries if entry not in _THRICE] + 3 * _THRICE
        for number in range(rounds):
            for row, who in order[:: -1 if number % 2 else 1]:
                if (row, who) not in results:
                    continue
                workload, load = WORKLOADS[row], WORKLOADS[row].load_for(who)
                topic = cluster.create_topic(load.partitions) if workload.live else backlog(load)
                try:
                    figures = heat.run(cluster, topic, workload, load, FIELD[who], pythons[who])
                except heat.Invalid as failure:
                    del results[row, who]
                    outcome = f"FAILED: {failure}"
                else:
                    results[row, who].append(figures)
                    outcome = ", ".join(f"{name} {value:,.2f}" for name, value in figures.items())
                click.echo(f"{time.strftime('%X')} round {number + 1}, {row}, {who}: {outcome}", err=True)
    return results


main()
