"""Draws the workloads that do real work: bars for the medians, and whiskers for the ranges."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.consumer.contestants import CONTESTANTS
from benchmarks.consumer.report import Results, median
from benchmarks.consumer.workloads import WORKLOADS

CHARTED = ("postgres", "http", "wait-64", "wait-1000")

_COLOURS = {"guardian": "#1f6feb", "peer": "#d98a1f", "baseline": "#aab1b9"}


def draw(results: Results, path: Path) -> None:
    """One panel for each of `CHARTED` that was measured. There must be at least one."""
    panels = {
        workload: keys for workload in CHARTED if (keys := [key for name, key in results if name == workload])
    }
    heights = [len(keys) + 0.4 for keys in panels.values()]
    figure = Figure(figsize=(11, 0.27 * sum(heights) + 0.65 * len(panels) + 0.2), layout="constrained")
    plots = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for plot, (workload, keys) in zip(plots, panels.items(), strict=True):
        _draw_panel(plot, results, workload, keys)
    plots[-1].set_xlabel("Records a second")
    figure.savefig(path, dpi=110)


def _draw_panel(plot: Axes, results: Results, workload: str, keys: list[str]) -> None:
    rates = {key: [figures["rate"] for figures in results[workload, key]] for key in keys}
    highest = max(map(max, rates.values()))
    for rate, key in sorted((median(results, workload, key), key) for key in keys):
        contestant, low, high = CONTESTANTS[key], min(rates[key]), max(rates[key])
        label, colour = contestant.label.replace("`", ""), _COLOURS[contestant.kind]
        plot.barh(label, rate, xerr=[[rate - low], [high - rate]], color=colour, error_kw={"linewidth": 0.8})
        text = f"{rate:,.0f}  ({contestant.guarantees})"
        plot.text(high + highest / 100, label, text, va="center", fontsize=8.5)
    plot.set_title(WORKLOADS[workload].title, loc="left", fontweight="bold")
    plot.set_xlim(0, highest * 1.75)
    plot.xaxis.set_major_formatter(EngFormatter(sep=""))
    plot.spines[["top", "right"]].set_visible(False)
