// One group's history, events and forecast on one time axis.

import * as api from "./api.js";
import { chart, RATE, RECORDS, SECONDS } from "./chart.js";
import { eventPanel } from "./events.js";
import { forecast } from "./forecast.js";
import { peak } from "./grid.js";
import { heatPanel } from "./heat.js";
import { historyProblem } from "./parts.js";
import { throttleSeries } from "./throttle.js";
import { axisOf, timeline } from "./timeline.js";

const FORECAST_PART = 0.15;

/** The `charts`, the `events` in them, and any `problem`. `group` is the current reading, if there is one. */
export function groupHistory(watched, name, group, range, { stale, body }) {
  const cluster = watched.name;
  const topics = group?.topics.map(({ topic }) => topic) ?? [];
  const answers = [
    api.groupHistory(watched, name, range),
    api.partitionHistory(cluster, name, range),
    api.events({ cluster, group: name }, range, { topics }),
    api.events({ cluster, kind: "watcher" }, range), // These explain the gaps.
  ];
  const [grid, heat, own, watcher] = answers.map(({ body }) => body);
  const events = own && {
    events: [...own.events, ...(watcher?.events ?? [])]
      .filter((each) => [name, null].includes(each.group))
      .sort((a, b) => b.time - a.time),
    truncated: own.truncated,
  };

  const axis = axisOf(range, FORECAST_PART);
  if (body && !stale) axis.now = body.time; // The forecast begins where the readings end.
  const current = (!stale && group) || {};
  const ahead = axis.live ? forecast(current, axis.now, axis.to) : {};
  const series = (name, label, field, rest) => ({
    name,
    label,
    grid,
    values: grid?.[field],
    current: current[field],
    forecast: ahead[field],
    ...rest,
  });
  const limited = current.max_age != null || peak(grid?.max_age) !== null;
  // A budget is for one topic, so it compares with the group's rates only if that is all the group reads.
  const { budget, offered } = topics.length === 1 ? throttleSeries(cluster, topics[0], range) : {};
  const whileLimited = budget && {
    ...offered,
    values: offered.values.map((rate, index) => (budget.values[index] === null ? null : rate)),
  };
  const typical = (10 * peak(grid?.produce_rate)) / heat?.partitions.length;

  const charts = timeline("group", axis, [
    eventPanel(grid, events?.events ?? []),
    chart("Lag", RECORDS, [series("lag", "lag", "lag", { filled: true })]),
    chart("Age", SECONDS, [
      series("age", "oldest record", "age", { filled: true }),
      limited && series("limit", "max_age", "max_age", { isLimit: true }),
    ]),
    chart("Rates", RATE, [
      series("in", "in", "produce_rate"),
      series("out", "out", "drain_rate"),
      budget,
      whileLimited,
    ]),
    heat?.partitions.length > 0 && heatPanel(heat, Math.max(10, typical)),
  ]);
  return { events, charts, problem: historyProblem(...answers) };
}
