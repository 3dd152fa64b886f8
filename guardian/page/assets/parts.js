// Small pieces that several views use.

import { h } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";
import { changed, link, parameter } from "./url.js";

const MAX_ROWS = 500;

/** Each column is `[heading, classes, cellOf(row)]`. Class `wide` hides one on a phone. */
export function table(columns, rows, keyOf) {
  const heading = ([text, classes]) => h("th", { class: classes, scope: "col" }, text);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(([, classes, cell]) => h("td", { class: classes }, cell(row))),
    );
  return h("table", h("thead", h("tr", columns.map(heading))), h("tbody", rows.map(line)));
}

/** Draws the first `few` rows, with a link to the rest. The choice is the URL's parameter `name`. */
export function more(name, rows, few, draw) {
  const all = parameter(name) === "all";
  const text = all ? "Show fewer" : rows.length > MAX_ROWS ? `Show the first ${MAX_ROWS}` : `Show all ${rows.length}`;
  return [
    draw(rows.slice(0, all ? MAX_ROWS : few)),
    rows.length > few && h("a.more", { href: changed({ [name]: all ? null : "all" }) }, text),
  ];
}

/** A row of links of which one may be current. Each option is `[text, parameters, isCurrent]`. */
export function choices(label, options) {
  const option = ([text, parameters, current]) =>
    h("a", { href: changed(parameters), "aria-current": current && "true" }, text);
  return h("nav.choices", { "aria-label": label }, options.map(option));
}

export function figure(label, value, detail, tone) {
  return h("div.figure", { class: tone }, h("dt", label), h("dd", h("b", value), h("small", detail)));
}

export function banner(tone, heading, text) {
  return h(
    "p.banner",
    { class: tone },
    icon("falling_behind"),
    h("span", h("b", heading), text ? `: ${format.printable(text).replace(/\.$/, "")}.` : "."),
  );
}

/** What a sample could not read. */
export function problems(messages) {
  if (messages.length < 2) return messages.map((message) => banner("warn", "Not all could be read", message));
  return h("details.banner.warn", [
    h("summary", h("b", `${format.exact(messages.length)} things could not be read.`)),
    h(
      "ul",
      messages.slice(0, MAX_ROWS).map((message) => h("li", format.printable(message))),
    ),
  ]);
}

export function groupLink(group, cluster, range = {}) {
  return h("a.group-link", { href: link({ group, cluster, ...range }) }, format.printable(group));
}

/** The cluster's name, where the view has several. */
export function clusterTag(cluster) {
  return cluster != null && !parameter("cluster") && h("span.tag", cluster);
}

/** Why history is missing or incomplete, from the first of these answers that says so. */
export function historyProblem(...answers) {
  const problem = answers.map(({ body, error }) => error ?? body?.problem).find(Boolean);
  return problem && banner("warn", "History may be incomplete", problem);
}

/** Says that a cluster's readings are old or missing, and why. */
export function outage({ cluster, body, error, age, stale }) {
  const subject = cluster == null ? "" : ` of cluster ${cluster}`;
  if (stale)
    return banner(
      "bad",
      `The readings${subject} are ${format.duration(Math.round(age))} old`,
      error ?? "the watcher has no newer sample",
    );
  return !body && error && banner("bad", `There are no readings${subject}`, error);
}

/** Tags for a group that is a batch job or silenced. */
export function silenceTags(silences, group) {
  const silence = silences && Object.hasOwn(silences.silenced, group) && silences.silenced[group];
  const reason = silence?.reason ? `: ${format.printable(silence.reason)}` : "";
  return [
    silences?.batch.includes(group) && h("span.tag", "batch job"),
    silence &&
      h(
        "span.tag",
        icon("silenced"),
        `silenced until ${format.day(silence.until)} ${format.minute(silence.until)}${reason}`,
      ),
  ];
}
