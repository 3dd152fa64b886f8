"""Age and admitted rate over time, for each way of running one scenario."""

import math
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.freshness.scenarios import Scenario, rate_at
from benchmarks.freshness.series import Series

_STYLES = {
    "none": {"label": "no throttle", "color": "#D55E00", "linewidth": 4, "alpha": 0.55},
    "switch": {"label": "on/off switch", "color": "#7A5C00", "linewidth": 1.4},
    "guardian": {"label": "Guardian", "color": "#0072B2", "linewidth": 2.4},
}
_REFERENCE_LINE = {"color": "#555555", "linestyle": "--", "linewidth": 1}


def draw(scenario: Scenario, runs: dict[str, Series], path: Path) -> None:
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    ages, rates = figure.subplots(2, sharex=True)
    for mode, style in _STYLES.items():
        if run := runs.get(mode):
            ages.plot([math.nan if age is None else age for age in run.age[: scenario.seconds]], **style)
            rates.plot(run.all_admitted, **style)
    ages.axhline(scenario.max_age, label="max_age", **_REFERENCE_LINE)
    if not scenario.by_partition:
        capacity = [rate_at(scenario.capacity, second) for second in range(scenario.seconds)]
        ages.plot([], label="capacity", **_REFERENCE_LINE | {"linestyle": ":"})  # for the legend
        rates.plot(capacity, **_REFERENCE_LINE | {"linestyle": ":"})
    figure.legend(*ages.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    ages.set(
        title=textwrap.fill(f"{scenario.name.replace('-', ' ').capitalize()}: {scenario.title}", 80),
        ylabel="age when handled (s)",
    )
    rates.set(xlabel="seconds", ylabel="admitted (records/s)", xlim=(0, scenario.seconds))
    for axes in ages, rates:
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=120)
