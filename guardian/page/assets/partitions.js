// A group's partitions: a heat map for each topic, and the worst of them as a table.

import { h } from "./dom.js";
import * as format from "./format.js";
import { heatLevel, heatScale } from "./heat.js";
import { icon } from "./icons.js";
import { choices, more, table } from "./parts.js";
import { parameter } from "./url.js";

const MAX_CELLS = 2000;
const MAX_LABELLED_CELLS = 128;

// `least` is the lowest top of the scale, so that the worst partition of a healthy group stays pale.
const MEASURES = {
  lag: {
    label: "Lag",
    field: "lag",
    format: format.count,
    least: (group, count) => Math.max(10, (10 * group.produce_rate) / count),
  },
  age: { label: "Age", field: "age", format: format.duration, least: (group) => group.max_age ?? 10 },
  in: { label: "In", field: "produce_rate", format: format.perSecond, least: () => 1 },
  out: { label: "Out", field: "drain_rate", format: format.perSecond, least: () => 1 },
};

export function partitions(group) {
  const all = group.topics.flatMap(({ topic, partitions }) => partitions.map((each) => ({ topic, ...each })));
  const chosen = Object.hasOwn(MEASURES, parameter("heat")) ? parameter("heat") : "lag";
  const measure = MEASURES[chosen];
  const value = (partition) => partition[measure.field];
  const worst = all.toSorted((a, b) => !trouble(a) - !trouble(b) || (value(b) ?? -1) - (value(a) ?? -1));
  const top = all.reduce((most, each) => Math.max(most, value(each) ?? 0), measure.least(group, all.length || 1));
  const drawn = new Set(worst.slice(0, MAX_CELLS));
  const labelled = all.length <= MAX_LABELLED_CELLS;

  const cell = (partition) => {
    const known = value(partition) != null;
    const part = Math.max(0, value(partition) / top);
    const title = [name(partition), measure.format(value(partition)), note(partition)].filter(Boolean).join(" · ");
    const level = known ? heatLevel(part) : "unknown";
    return h("div.cell", { class: level, "--part": part, title, role: "img", "aria-label": title }, [
      labelled && [h("small", partition.partition), h("b", known ? measure.format(value(partition)) : "?")],
      trouble(partition) && icon(trouble(partition)),
    ]);
  };
  const topics = Map.groupBy(
    all.filter((each) => drawn.has(each)),
    (each) => each.topic,
  );
  const options = Object.entries(MEASURES).map(([key, { label }]) => [label, { heat: key }, key === chosen]);

  return h("section.card.partitions", [
    h("header", h("h2", "Partitions now", h("small", format.exact(all.length))), choices("Heat map of", options)),
    [...topics].map(([topic, cells]) =>
      h(
        "div.heat-map",
        { key: topic },
        h("h3", format.printable(topic)),
        h("div.cells", { class: labelled ? "" : "small" }, cells.map(cell)),
      ),
    ),
    all.length === 0 && h("p.empty", "The group has no partitions that can be read."),
    all.length > 0 && [
      h("p.heat-scale", [
        all.length > MAX_CELLS && h("span", `The worst ${format.exact(MAX_CELLS)} are drawn.`),
        group.skew != null && h("span", `The largest lag is ${group.skew.toFixed(1)}× the mean.`),
        heatScale(measure.format(top)),
      ]),
      more("partitions", worst, 5, (shown) => table(columns(group), shown, name)),
    ],
  ]);
}

function columns(group) {
  const clients = (partition) => {
    const owns = ({ assignment }) =>
      Object.hasOwn(assignment, partition.topic) && assignment[partition.topic].includes(partition.partition);
    const owners = group.members?.filter(owns);
    if (owners?.length > 1) return `shared by ${owners.length}`;
    return owners ? format.printable(owners[0]?.client ?? "none") : format.UNKNOWN;
  };
  return [
    [
      "Partition",
      "name",
      (each) => [
        group.topics.length > 1 ? name(each) : each.partition,
        note(each) && h("span.tag", { class: trouble(each) && "bad" }, note(each)),
      ],
    ],
    ["Member", "name wide", clients],
    ["Lag", "number", (each) => format.count(each.lag)],
    ["Age", "number", format.age],
    ["In/s", "number", (each) => format.rate(each.produce_rate)],
    ["Out/s", "number", (each) => format.rate(each.drain_rate)],
    ["Committed", "number wide", (each) => String(each.committed ?? format.UNKNOWN)],
  ];
}

function name({ topic, partition }) {
  return `${format.printable(topic)}/${partition}`;
}

function trouble(partition) {
  return partition.lost > 1 ? "losing_data" : partition.stalled_for != null ? "stalled" : null;
}

function note(partition) {
  if (partition.lost > 1) return `lost ${format.count(partition.lost)}`;
  if (partition.stalled_for != null) return `stalled ${format.duration(partition.stalled_for)}`;
  if (partition.held) return `${format.count(partition.held)} held by a transaction`;
  return partition.committed == null ? "no commit" : "";
}
