"""Run the freshness scenarios that are named, or all of them, on a broker of its own."""

import dataclasses
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import click

from benchmarks.freshness import plot
from benchmarks.freshness.run import Run
from benchmarks.freshness.scenarios import BY_NAME, SCENARIOS, Scenario
from benchmarks.freshness.series import Series
from benchmarks.freshness.targets import Finding
from tests.services import kafka

Key = tuple[str, str]  # a scenario's name, and "guardian", "gate" or "none"


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--jobs", default=8, type=click.IntRange(1), show_default=True, help="Runs side by side.")
@click.option(
    "--reuse",
    type=click.Choice(["nothing", "baselines", "all"]),
    default="nothing",
    help="Saved runs to keep, where the scenario is unchanged: those without Guardian, or all.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path.home() / ".cache" / "guardian-freshness",
    help="Where series, logs, plots and the report go.  [default: ~/.cache/guardian-freshness]",
)
def main(names: tuple[str, ...], jobs: int, reuse: str, out: Path) -> None:
    scenarios = list({each.name: each for name in names for each in _named(name)}.values()) or SCENARIOS
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    keys = dict.fromkeys(key for scenario in scenarios for key in _keys(scenario))
    kept = {"nothing": (), "baselines": ("none", "gate"), "all": ("none", "gate", "guardian")}[reuse]
    results = {key: series for key in keys if key[1] in kept and (series := _load(out, key))}
    reused = len(results)
    if missing := [key for key in keys if key not in results]:
        results |= _measure(missing, jobs, out)

    report = [
        "| | Load | With Guardian (target) | Peak, no throttle | Peak, gate | CPU | |",
        "|---" * 7 + "|",
    ]
    for scenario in scenarios:
        runs = {key[1]: results[key] for key in _keys(scenario) if key in results}
        report.append(f"| {' | '.join([scenario.name, scenario.title, *_judge(scenario, runs)])} |")
        if runs:
            plot.draw(scenario, runs, out / f"{scenario.name}.png")
    met = all(row.endswith("| met |") for row in report[2:])
    if reused:
        report += ["", f"{reused} of the {len(keys)} runs were saved by an earlier command."]
    (out / "report.md").write_text("\n".join(report) + "\n")
    click.echo("\n".join(report))
    late = max((series.late for series in results.values()), default=0)
    click.echo(
        f"\nCPU is the whole machine's: the mean, and the worst 5 s. Writes were at most {late:.2f} s late."
    )
    click.echo("A peak with ~ was not drained: it is the last backlog at the measured drain rate.")
    click.echo(f"Series, logs and plots are in {out}")
    sys.exit(0 if met else 1)


def _named(name: str) -> list[Scenario]:
    found = [
        each for each in SCENARIOS if name.lower() in (each.name.lower(), each.name.lower().rstrip("ab"))
    ]
    if not found:
        raise click.BadParameter(f"{name} is not one of {', '.join(BY_NAME)}", param_hint="NAMES")
    return found


def _keys(scenario: Scenario) -> list[Key]:
    gate = [(scenario.name, "gate")] if scenario.gate else []
    return [(scenario.name, "guardian"), *gate, (scenario.baseline or scenario.name, "none")]


def _load(out: Path, key: Key) -> Series | None:
    path = out / "-".join(key) / "series.json"
    series = Series(**json.loads(path.read_text())) if path.exists() else None
    return series if series and series.setup == repr(BY_NAME[key[0]]) else None


def _measure(keys: list[Key], jobs: int, out: Path) -> dict[Key, Series]:
    results, started = {}, time.monotonic()
    keys = sorted(keys, key=lambda key: ["gate", "guardian", "none"].index(key[1]))  # the longest first
    click.echo(f"{len(keys)} runs of 2 to 4 minutes, {jobs} at a time", err=True)
    pool = ThreadPoolExecutor(jobs)
    with kafka.start() as cluster:
        runs = {key: Run(cluster, BY_NAME[key[0]], key[1], out / "-".join(key)) for key in keys}
        futures = {pool.submit(run.measure): key for key, run in runs.items()}
        try:
            for future in as_completed(futures):
                key = futures[future]
                if not (error := future.exception()):
                    results[key] = future.result()
                    (runs[key].folder / "series.json").write_text(
                        json.dumps(dataclasses.asdict(results[key]))
                    )
                outcome = f"FAILED: {error!r}" if error else f"peak {_peak(results[key])}"
                click.echo(f"{time.monotonic() - started:5.0f} s  {' '.join(key)}: {outcome}", err=True)
        finally:
            for run in runs.values():
                run.cancelled.set()
            pool.shutdown(cancel_futures=True)
    return results


def _judge(scenario: Scenario, runs: dict[str, Series]) -> list[str]:
    if len(runs) < len(_keys(scenario)):
        return ["a run failed", "", "", "", "MISSED"]
    run = runs["guardian"]
    findings = [target(run, runs["none"]) for target in scenario.targets]
    if (late := max(each.late for each in runs.values())) > 2:
        findings.append(Finding(f"the machine was starved: writes {late:.1f} s late", False))
    worst = max(statistics.mean(run.cpu[second : second + 5]) for second in range(len(run.cpu) - 4))
    return [
        "; ".join(text if met else f"**{text}**" for text, met in findings),
        _peak(runs["none"]),
        _peak(runs["gate"]) if "gate" in runs else "",
        f"{statistics.mean(run.cpu):.0f}%, {worst:.0f}%",
        "met" if all(met for _, met in findings) else "MISSED",
    ]


def _peak(run: Series) -> str:
    return f"{'' if run.drained else '~'}{run.peak:.2f}"


if __name__ == "__main__":
    main()
