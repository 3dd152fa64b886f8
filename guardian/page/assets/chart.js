// Draws series against time. Positions are percentages, so a chart fits its box without being measured.
// A series is `{name, label, grid, values}`, and may have `current`, `filled`, `forecast` and `isLimit`.

import { h } from "./dom.js";
import * as format from "./format.js";
import { peak, runs, valueAt } from "./grid.js";
import { decimalStep, durationStep, valueTicks } from "./scales.js";

const HEADROOM = 1.08;

// `least` is the lowest top of an axis.
export const RECORDS = { format: format.count, tick: format.round, stepOf: decimalStep, least: 10 };
export const SECONDS = { format: format.duration, tick: format.duration, stepOf: durationStep, least: 2 };
export const RATE = { format: format.perSecond, tick: format.round, stepOf: decimalStep, least: 1 };

export const percent = (part) => `${(100 * part).toFixed(3)}%`;
export const across = (axis, time) => (time - axis.from) / (axis.to - axis.from);

/** Just the lines, stretched over the parent, from zero up to `top`. */
export function lines(series, axis, top) {
  const x = (time) => (1000 * across(axis, time)).toFixed(1);
  const y = (value) => (99 - (99 * value) / top).toFixed(1);
  const line = (run) => `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`;
  const area = (run) => `${line(run)}V100H${x(run[0][0])}Z`;
  const draw = ({ name, grid, values, filled, forecast }) => {
    const known = runs(grid, values);
    return h("g.series", { class: name }, [
      filled && h("path.area", { d: known.map(area).join("") }),
      h("path.line", { d: known.map(line).join("") }),
      h("path.lone", {
        d: known
          .filter((run) => run.length === 1)
          .map(line)
          .join(""),
      }),
      forecast && h("path.forecast", { d: line(forecast) }),
    ]);
  };
  return h("svg.lines", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, series.map(draw));
}

/** A panel of a timeline. Its legend gives the values at the cursor, or else the current ones, or else the peaks. */
export function chart(title, unit, candidates) {
  const series = candidates.filter(Boolean);
  const highest = ({ values = [], forecast }) => {
    const [start, end] = (forecast ?? [[], []]).map(([, value]) => value ?? 0);
    const measured = Math.max(start, peak(values));
    return Math.max(measured, Math.min(end, 2 * measured)); // A steep forecast leaves the chart rather than flatten it.
  };
  const most = Math.max(unit.least, ...series.filter((each) => !each.isLimit).map(highest));
  const fits = (each) => highest(each) < 20 * most; // A limit far above the readings would flatten them.
  const top = HEADROOM * Math.max(most, ...series.filter(fits).map(highest));
  const y = (value) => percent(0.99 * (1 - value / top));
  const empty = series.every(({ values }) => values && peak(values) === null);

  return (axis, cursor) => {
    const value = ({ grid, values, current }) =>
      cursor ? valueAt(grid, values, cursor.time) : axis.live ? current : peak(values);
    const watched = series.some((each) => value(each) != null); // If so, a limit that is missing was not set.
    const key = (each) =>
      h("span.key", { class: each.name }, [
        series.length > 1 && [h("i"), each.label],
        !cursor && !axis.live && each.name !== "limit" && h("span", "peak"),
        h("b", each.isLimit && watched && value(each) == null ? "none" : unit.format(value(each))),
        !fits(each) && "(above the chart)",
      ]);
    const dot = (each) =>
      value(each) != null &&
      fits(each) &&
      h("circle.dot", { class: each.name, cx: percent(across(axis, cursor.time)), cy: y(value(each)), r: 3.5 });
    return h("div.panel", { key: title }, [
      h("div.legend", h("h3", title), series.map(key)),
      h("svg.chart", { "aria-hidden": "true" }, [
        valueTicks(top, unit.stepOf).map((tick) => [
          h("line.rule", { class: !tick && "zero", x2: "100%", y1: y(tick), y2: y(tick) }),
          h("text.tick", { x: -8, y: y(tick), dy: 4 }, tick ? unit.tick(tick) : "0"),
        ]),
        lines(series.filter(fits), axis, top),
        empty && h("text.nothing", { x: "50%", y: "50%" }, "No readings in this range"),
        cursor && series.map(dot),
      ]),
    ]);
  };
}
