// The lag of each partition over time, as a panel of a timeline.

import { across } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { peak, stretches, valueAt } from "./grid.js";

const LEVELS = [1, 2, 3, 4, 5, 6, 7, 8];
const MAX_ROWS = 48;

export const heatLevel = (part) => `heat-${Math.max(1, Math.ceil(LEVELS.length * part))}`;

export function heatScale(top) {
  return h(
    "span.steps",
    "0",
    LEVELS.map((level) => h("i", { class: `heat-${level}` })),
    top,
  );
}

/** `least` is the lowest top of the scale, so that the worst partition of a healthy group stays pale. */
export function heatPanel(grid, least) {
  // With too many partitions for a row each, neighbours share one, which shows the worst of them.
  const size = Math.ceil(grid.partitions.length / MAX_ROWS);
  const rows = [...Map.groupBy(grid.partitions, (_, index) => Math.floor(index / size)).values()];
  const lags = rows.map((row) => row[0].lag.map((_, index) => peak(row.map(({ lag }) => lag[index]))));
  const top = Math.max(least, peak(lags.flat()));
  const cells = lags.flatMap((values, row) =>
    stretches(
      grid,
      values.map((lag) => (lag == null ? null : heatLevel(lag / top))),
    ).map((stretch) => ({ ...stretch, row })),
  );
  const topics = [...new Set(grid.partitions.map(({ topic }) => topic))];
  const thickness = rows.length > 24 ? 1 : 0.88;

  return (axis, cursor) => {
    const x = (time) => (1000 * across(axis, Math.min(time, axis.now))).toFixed(1);
    const box = ({ from, to, row }) => `M${x(from)} ${row}H${x(to)}v${thickness}H${x(from)}z`;
    const paths = [...Map.groupBy(cells, (cell) => cell.value)].map(([level, boxes]) =>
      h("path", { class: level, d: boxes.map(box).join("") }),
    );
    const lagOf = (partition) => valueAt(grid, partition.lag, cursor.time);
    const worst = cursor && grid.partitions.reduce((a, b) => ((lagOf(b) ?? -1) > (lagOf(a) ?? -1) ? b : a));
    const labelEvery = Math.ceil(rows.length / 6);
    const label = (row, index) =>
      index % labelEvery === 0 &&
      h("text.tick", { x: -8, y: `${(100 * (index + 0.45)) / rows.length}%`, dy: 4 }, row[0].partition);
    return h("div.panel.heat", { key: "heat" }, [
      h("div.legend.one-line", [
        h("h3", "Lag by partition"),
        topics.length > 1 && h("span.said", `from the top: ${topics.map(format.printable).join(", ")}`),
        worst && lagOf(worst) != null
          ? h(
              "span.key",
              `largest ${format.printable(worst.topic)}/${worst.partition}`,
              h("b", format.count(lagOf(worst))),
            )
          : heatScale(format.count(top)),
      ]),
      h("svg.chart", { "aria-hidden": "true", "--rows": rows.length }, [
        rows.map(label),
        h("svg", { viewBox: `0 0 1000 ${rows.length}`, preserveAspectRatio: "none" }, paths),
      ]),
    ]);
  };
}
