"""Run the freshness scenarios that are named, or all of them, and print the results as a Markdown table."""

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

Key = tuple[str, str]  # a scenario's name, and "guardian", "switch" or "none"


@click.command(
    help=__doc__, epilog="\b\nScenarios:\n" + "\n".join(f"  {s.name:<25}{s.title}" for s in SCENARIOS)
)
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)), metavar="[SCENARIO]...")
@click.option(
    "--jobs", default=8, type=click.IntRange(1), show_default=True, help="How many runs go at once."
)
@click.option(
    "--reuse",
    type=click.Choice(["nothing", "baselines", "all"]),
    default="nothing",
    help="Saved runs to reuse, where the scenario is unchanged: those without Guardian, or all.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path.home() / ".cache" / "guardian-freshness",
    help="Where series, logs, plots and the report go.  [default: ~/.cache/guardian-freshness]",
)
def main(names: tuple[str, ...], jobs: int, reuse: str, out: Path) -> None:
    scenarios = [BY_NAME[name] for name in dict.fromkeys(names)] or SCENARIOS
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    keys = dict.fromkeys(key for scenario in scenarios for key in _keys(scenario))
    reusable = {"nothing": (), "baselines": ("none", "switch"), "all": ("none", "switch", "guardian")}[reuse]
    results = {key: series for key in keys if key[1] in reusable and (series := _load_saved(out, key))}
    reused = len(results)
    if missing := [key for key in keys if key not in results]:
        results |= _measure(missing, jobs, out)

    report = [
        "| Scenario | Load | With Guardian (target) | Peak, no throttle | Peak, on/off switch "
        "| Machine CPU: mean, worst 5 s | Result |",
        "|---" * 7 + "|",
    ]
    for scenario in scenarios:
        runs = {key[1]: results[key] for key in _keys(scenario) if key in results}
        cells = [f"`{scenario.name}`", scenario.title, *_result_cells(scenario, runs)]
        report.append(f"| {' | '.join(cells)} |")
        if runs:
            plot.draw(scenario, runs, out / f"{scenario.name}.png")
    met = all(row.endswith("| met |") for row in report[2:])
    if reused:
        report += ["", f"{reused} of the {len(keys)} runs were saved by an earlier command."]
    (out / "report.md").write_text("\n".join(report) + "\n")
    click.echo("\n".join(report))
    late = max((series.max_delay for series in results.values()), default=0)
    click.echo(f"\nWrites were at most {late:.2f} s late.")
    click.echo("A peak with ~ was not drained: it is the last backlog at the measured drain rate.")
    click.echo(f"Series, logs and plots are in {out}")
    sys.exit(0 if met else 1)


def _keys(scenario: Scenario) -> list[Key]:
    switch = [(scenario.name, "switch")] if scenario.switch else []
    return [(scenario.name, "guardian"), *switch, (scenario.baseline or scenario.name, "none")]


def _load_saved(out: Path, key: Key) -> Series | None:
    path = out / "-".join(key) / "series.json"
    series = Series(**json.loads(path.read_text())) if path.exists() else None
    return series if series and series.setup == repr(BY_NAME[key[0]]) else None


def _measure(keys: list[Key], jobs: int, out: Path) -> dict[Key, Series]:
    results, started = {}, time.monotonic()
    keys = sorted(keys, key=lambda key: ["switch", "guardian", "none"].index(key[1]))  # the longest first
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


def _result_cells(scenario: Scenario, runs: dict[str, Series]) -> list[str]:
    if len(runs) < len(_keys(scenario)):
        return ["a run failed", "", "", "", "MISSED"]
    run = runs["guardian"]
    findings = [target(run, runs["none"]) for target in scenario.targets]
    if (late := max(each.max_delay for each in runs.values())) > 2:
        findings.append(Finding(f"the machine was overloaded: writes {late:.1f} s late", False))
    worst = max(statistics.mean(run.cpu[second : second + 5]) for second in range(len(run.cpu) - 4))
    return [
        "; ".join(text if met else f"**{text}**" for text, met in findings),
        _peak(runs["none"]),
        _peak(runs["switch"]) if "switch" in runs else "",
        f"{statistics.mean(run.cpu):.0f}%, {worst:.0f}%",
        "met" if all(met for _, met in findings) else "MISSED",
    ]


def _peak(run: Series) -> str:
    return f"{'' if run.drained else '~'}{run.peak:.2f}"


if __name__ == "__main__":
    main()
