"""The results as a Markdown table, with a range wherever a scenario's runs differ."""

import re
import statistics
from dataclasses import replace

from benchmarks.freshness.scenarios import Scenario
from benchmarks.freshness.series import Series
from benchmarks.freshness.targets import Finding

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def heading(baselines: bool) -> list[str]:
    peaks = ["Peak, no throttle", "Peak, on/off switch"] if baselines else []
    cells = ["Scenario", "Load", "With Guardian (target)", *peaks, "Machine CPU: mean, worst 5 s", "Result"]
    return [f"| {' | '.join(cells)} |", "|---" * len(cells) + "|"]


def row(scenario: Scenario, runs: list[Series | None], baselines: dict[str, Series | None]) -> str:
    """`runs` are with Guardian, and `baselines` are by mode, if there are any. A run that failed is None."""
    peaks = [peak(baselines.get(mode)) for mode in ("none", "switch")] if baselines else []
    title = scenario.title + (f" ({len(runs)} runs)" if len(runs) > 1 else "")
    if all([*runs, *baselines.values()]):
        findings = _findings(scenario, runs, baselines)
        mean = statistics.mean(percent for run in runs for percent in run.cpu)
        worst = max(statistics.mean(run.cpu[at : at + 5]) for run in runs for at in range(len(run.cpu) - 4))
        cpu = f"{mean:.0f}%, {worst:.0f}%"
    else:
        findings, cpu = [Finding("a run failed", False)], ""
    found = "; ".join(text if met else f"**{text}**" for text, met in findings)
    result = "met" if all(met for _, met in findings) else "MISSED"
    return f"| {' | '.join([f'`{scenario.name}`', title, found, *peaks, cpu, result])} |"


def peak(run: Series | None) -> str:
    return f"{'' if run.drained else '~'}{run.peak:.2f}" if run else ""


def _findings(scenario: Scenario, runs: list[Series], baselines: dict[str, Series]) -> list[Finding]:
    pairs = [
        (run, baselines.get("none") or replace(run, handled=scenario.possible_work(run.offered)))
        for run in runs
    ]
    findings = [_merge([target(*pair) for pair in pairs]) for target in scenario.targets]
    if (late := max(each.max_delay for each in [*runs, *baselines.values()])) > 2:
        findings.append(Finding(f"the machine was overloaded: writes {late:.1f} s late", False))
    return findings


def _merge(findings: list[Finding]) -> Finding:
    """One finding with the range of each number, as in "peak 0.4 to 0.6". It is met only if all are."""
    met = all(each.met for each in findings)
    split = [_NUMBER.split(each.text) for each in findings]  # words and numbers alternate
    if any(parts[::2] != split[0][::2] for parts in split):
        return Finding(" / ".join(each.text for each in findings), met)
    columns = [set(column) for column in zip(*split, strict=True)]
    texts = [f"{min(c, key=float)} to {max(c, key=float)}" if len(c) > 1 else min(c) for c in columns]
    return Finding("".join(texts), met)
