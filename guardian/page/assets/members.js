// A group's members, with the backlog of the partitions that each is assigned.

import { h } from "./dom.js";
import * as format from "./format.js";
import { more, table } from "./parts.js";

const COLUMNS = [
  ["Client", "name", (member) => h("span", { title: format.printable(member.id) }, format.printable(member.client))],
  ["Host", "name wide", (member) => format.printable(member.host.replace(/^\//, ""))],
  ["Partitions", "number", (member) => format.exact(member.partitions)],
  ["Lag", "number", (member) => format.count(member.lag)],
  ["Age", "number", format.age],
  ["Out/s", "number", (member) => format.rate(member.drain_rate)],
];

export function members(group) {
  const topics = new Map(
    group.topics.map((each) => [each.topic, new Map(each.partitions.map((p) => [p.partition, p]))]),
  );
  const rows = (group.members ?? []).map((member) => {
    const assigned = Object.entries(member.assignment).flatMap(([topic, numbers]) =>
      numbers.map((number) => topics.get(topic)?.get(number) ?? {}),
    );
    // The members of a share group share their partitions, so no backlog is any one member's.
    return { ...member, partitions: assigned.length, ...(group.kind === "share" ? {} : totals(assigned)) };
  });
  rows.sort((a, b) => (b.lag ?? -1) - (a.lag ?? -1));

  return h("section.card.members", [
    h("header", h("h2", "Members now", h("small", format.exact(group.members?.length)))),
    rows.length > 0
      ? more("members", rows, 8, (shown) => table(COLUMNS, shown, (member) => member.id))
      : h("p.empty", group.members ? "The group has no members." : "The members could not be read."),
  ]);
}

/** Each total is unknown if any part of it is. */
function totals(partitions) {
  const total = (field, combine) =>
    partitions.some((each) => each[field] == null)
      ? null
      : partitions.reduce((sum, each) => combine(sum, each[field]), 0);
  const add = (a, b) => a + b;
  return {
    lag: total("lag", add),
    drain_rate: total("drain_rate", add),
    age: total("age", Math.max),
    age_estimated: partitions.some((each) => each.age_estimated),
  };
}
