"""Run the freshness scenarios that are named, or all of them, and print the results as a Markdown table."""

import dataclasses
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.freshness import java, plot, report
from benchmarks.freshness.run import Run
from benchmarks.freshness.scenarios import BY_NAME, SCENARIOS, Scenario
from benchmarks.freshness.series import Series
from tests.services import kafka, processes


class Key(NamedTuple):
    scenario: str
    mode: str  # "guardian", "switch" or "none"
    number: int = 1

    def __str__(self) -> str:
        return f"{self.scenario}-{self.mode}" + (f"-{self.number}" if self.number > 1 else "")


@click.command(
    help=__doc__, epilog="\b\nScenarios:\n" + "\n".join(f"  {s.name:<25}{s.title}" for s in SCENARIOS)
)
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)), metavar="[SCENARIO]...")
@click.option(
    "--jobs", default=8, type=click.IntRange(1), show_default=True, help="How many runs go at once."
)
@click.option(
    "--runs",
    default=1,
    type=click.IntRange(1, 100),
    show_default=True,
    help="Runs with Guardian of each named scenario or, if none is named, of the headline floods.",
)
@click.option(
    "--baselines/--no-baselines",
    default=True,
    help="Whether to run without Guardian too. If not, work is compared with the consumers' capacity.",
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
def main(names: tuple[str, ...], jobs: int, runs: int, baselines: bool, reuse: str, out: Path) -> None:
    scenarios = [BY_NAME[name] for name in dict.fromkeys(names)] or SCENARIOS
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    plan = {each.name: _keys(each, runs if names or each.headline else 1, baselines) for each in scenarios}
    keys = dict.fromkeys(key for planned in plan.values() for key in planned)
    reusable = {"nothing": (), "baselines": ("none", "switch"), "all": ("none", "switch", "guardian")}[reuse]
    results = {key: series for key in keys if key.mode in reusable and (series := _load_saved(out, key))}
    reused = len(results)
    if missing := [key for key in keys if key not in results]:
        results |= _measure(missing, jobs, out)

    lines = report.heading(baselines)
    for scenario in scenarios:
        planned = plan[scenario.name]
        throttled = [results.get(key) for key in planned if key.mode == "guardian"]
        others = {key.mode: results.get(key) for key in planned if key.mode != "guardian"}
        lines.append(report.row(scenario, throttled, others))
        if worst := max(filter(None, throttled), key=lambda run: run.peak, default=None):
            plot.draw(scenario, others | {"guardian": worst}, out / f"{scenario.name}.png")
    met = all(row.endswith("| met |") for row in lines[2:])
    if reused:
        lines += ["", f"{reused} of the {len(keys)} runs were saved by an earlier command."]
    (out / "report.md").write_text("\n".join(lines) + "\n")
    click.echo("\n".join(lines))
    late = max((series.max_delay for series in results.values()), default=0)
    click.echo(f"\nWrites were at most {late:.2f} s late.")
    click.echo("A peak with ~ was not drained: it is the last backlog at the measured drain rate.")
    click.echo(f"Series, logs and plots are in {out}")
    sys.exit(0 if met else 1)


def _keys(scenario: Scenario, runs: int, baselines: bool) -> list[Key]:
    keys = [Key(scenario.name, "guardian", number + 1) for number in range(runs)]
    if baselines:
        keys += [Key(scenario.name, "switch")] if scenario.switch else []
        keys.append(Key(scenario.baseline or scenario.name, "none"))
    return keys


def _load_saved(out: Path, key: Key) -> Series | None:
    path = out / str(key) / "series.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    return Series(**saved) if saved.get("setup") == repr(BY_NAME[key.scenario]) else None


def _order(key: Key) -> tuple[bool, float]:
    """The longest first. The rest are shuffled, always alike, so that similar loads do not run together."""
    return BY_NAME[key.scenario].seconds <= 120, random.Random(str(key)).random()


def _measure(keys: list[Key], jobs: int, out: Path) -> dict[Key, Series]:
    results, started = {}, time.monotonic()
    click.echo(f"{len(keys)} runs of 1 to 7 minutes, {jobs} at a time", err=True)
    pool = ThreadPoolExecutor(jobs)
    with kafka.start() as cluster, processes.scratch() as classes:
        java.compile_programs(classes)
        runs = {
            key: Run(cluster, BY_NAME[key.scenario], key.mode, out / str(key), classes)
            for key in sorted(keys, key=_order)
        }
        futures = {pool.submit(run.measure): key for key, run in runs.items()}
        try:
            for future in as_completed(futures):
                key = futures[future]
                if not (error := future.exception()):
                    results[key] = future.result()
                    (runs[key].folder / "series.json").write_text(
                        json.dumps(dataclasses.asdict(results[key]))
                    )
                outcome = f"FAILED: {error!r}" if error else f"peak {report.peak(results[key])}"
                click.echo(f"{time.monotonic() - started:5.0f} s  {key}: {outcome}", err=True)
        finally:
            for run in runs.values():
                run.cancelled.set()
            pool.shutdown(cancel_futures=True)
    return results


if __name__ == "__main__":
    main()
