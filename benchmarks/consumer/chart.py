"""Draws the speeds of S1 to S3: bars for the medians, and whiskers for the ranges."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.consumer.field import FIELD
from benchmarks.consumer.report import Results, median
from benchmarks.consumer.workloads import WORKLOADS

_PANELS = {"S1": ("S1", "batch"), "S2": ("S2",), "S3": ("S3",)}
_COLOURS = {"guardian": "#1f6feb", "peer": "#d98a1f", "bare": "#aab1b9"}


def draw(results: Results, path: Path) -> bool:
    """False if none of these rows was measured."""
    panels = {name: keys for name, rows in _PANELS.items() if (keys := [k for k in results if k[0] in rows])}
    if not panels:
        return False
    heights = [len(keys) + 1 for keys in panels.values()]
    figure = Figure(figsize=(9, 0.27 * sum(heights) + 0.6 * len(panels)), layout="constrained")
    plots = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for plot, (name, keys) in zip(plots, panels.items(), strict=True):
        rates = {key: [figures["rate"] for figures in results[key]] for key in keys}
        top = max(map(max, rates.values()))
        for key in sorted(keys, key=lambda key: median(results, key[0], who=key[1])):
            who, middle = FIELD[key[1]], median(results, key[0], who=key[1])
            label, whisker = (
                who.label.replace("`", ""),
                [[middle - min(rates[key])], [max(rates[key]) - middle]],
            )
            plot.barh(label, middle, xerr=whisker, color=_COLOURS[who.kind], error_kw={"linewidth": 0.8})
            text = f"{middle:,.0f}  ({'no guarantees' if who.kind == 'bare' else who.guarantees})"
            plot.text(max(rates[key]) + top / 100, label, text, va="center", fontsize=8.5)
        plot.set_title(f"{WORKLOADS[name].title}: records a second", loc="left", fontweight="bold")
        plot.set_xlim(0, top * 1.45)
        plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        plot.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
    return True
