// The throttle: each protected topic's budget and its reasons, and what its producers offer and get.

import * as api from "./api.js";
import { chart, RATE } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { peak } from "./grid.js";
import { icon } from "./icons.js";
import { clusterTag, figure, groupLink, more, banner, table } from "./parts.js";
import { now } from "./poll.js";
import { rangeControls } from "./range.js";
import { axisOf, timeline } from "./timeline.js";
import { link, parameter, timeRange } from "./url.js";

const MAX_CHARTS = 6; // Each is a request. The other topics have a link to theirs.
const HOW_TO_PROTECT = [" A topic gets one from a ", h("code", "protect"), " rule in the watcher's file."];
const UNCONTROLLED =
  "they come from producers that do not obey budgets. Give those guardian.Producer in Python, the jar on the JVM, " +
  "or guardian gate in any other language";

export function throttleView(clusters) {
  const answers = clusters.map(({ name }) => ({ cluster: name, ...api.throttle(name) }));
  const topics = answers.flatMap(({ cluster, body, error }) =>
    (body?.topics ?? [])
      .filter(({ topic }) => [null, topic].includes(parameter("topic")))
      .map((topic) => ({ ...topic, cluster, stale: error !== null })),
  );
  topics.sort((a, b) => limits(b) - limits(a));
  const range = timeRange(now(), "15m");
  const failures = answers.flatMap(({ cluster, body, error }) =>
    (error ? [error] : (body?.errors ?? [])).map((text) =>
      banner("warn", `The throttle${cluster ? ` of cluster ${cluster}` : ""} has a problem`, text),
    ),
  );
  const nothing = topics.length === 0 && answers.every(({ body }) => body);
  return {
    title: "Throttle",
    content: [
      h("div.heading", h("h1", "Throttle"), topics.length > 0 && rangeControls(range)),
      failures,
      nothing && h("p.card.empty", "No budget is published.", failures.length === 0 && HOW_TO_PROTECT),
      more("topics", topics, 20, (shown) => shown.map((topic, index) => topicCard(topic, index < MAX_CHARTS && range))),
    ],
  };
}

/** A link for each of a group's topics that is throttled now. */
export function budgetTags({ topics, cluster }, { body, error }) {
  const throttled = error
    ? []
    : (body?.topics.filter((each) => limits(each) && topics.some(({ topic }) => topic === each.topic)) ?? []);
  return throttled.map(({ topic, budget }) =>
    h("a.tag.budget", { href: link({ view: "throttle", topic, cluster }) }, [
      icon("budget"),
      `${format.printable(topic)} throttled to ${format.perSecond(budget)}`,
    ]),
  );
}

/** The series of a topic's history, by name. `budget` and `uncontrolled` are false if there was none. */
export function throttleSeries(cluster, topic, range) {
  const grid = api.throttleHistory(cluster, topic, range).body;
  const { body, error } = api.throttle(cluster);
  const current = error ? null : body?.topics.find((each) => each.topic === topic);
  const history = grid && Object.hasOwn(grid.topics, topic) ? grid.topics[topic] : {};
  const series = (name, field) => ({ name, label: name, grid, values: history[field], current: current?.[field] });
  return {
    offered: series("offered", "demand"),
    admitted: { ...series("admitted", "admitted"), filled: true },
    budget: peak(history.budget) !== null && { ...series("budget", "budget"), isLimit: true },
    uncontrolled: peak(history.uncontrolled) >= 1 && series("uncontrolled", "uncontrolled"),
  };
}

/** Whether producers are held to the topic's budget now. */
function limits(topic) {
  return topic.budget != null && topic.mode === "enforce";
}

function budgetText(rate) {
  return rate == null ? "no limit" : format.perSecond(rate);
}

function topicCard(topic, range) {
  const key = `${topic.cluster} ${topic.topic}`;
  const state = limits(topic) ? "throttled" : topic.mode === "observe" ? "observed, not enforced" : "open";
  const reported = (rate) => format.perSecond(topic.producers.length ? rate : null);
  const refused =
    topic.refused > 0 && `${Math.round((100 * topic.refused) / topic.demand) || "under 1"}% of what is offered`;
  const uncontrolled = topic.uncontrolled >= 1;
  return h("section.card.topic", { key, class: topic.stale && "stale" }, [
    h("header", [
      h(
        "h2",
        h(
          "a",
          { href: link({ view: "throttle", topic: topic.topic, cluster: topic.cluster }) },
          format.printable(topic.topic),
        ),
        clusterTag(topic.cluster),
      ),
      h(
        "span.verdict.pill",
        { class: limits(topic) ? "budget" : "quiet" },
        icon(limits(topic) ? "budget" : "healthy"),
        state,
      ),
    ]),
    h(
      "ul.reasons",
      topic.budgets.map((budget) => reason(budget, topic.cluster)),
    ),
    h("dl.figures", [
      figure("Budget", budgetText(topic.budget), priorities(topic.limits)),
      figure("Offered", reported(topic.demand), format.plural(topic.producers.length, "producer")),
      figure("Admitted", reported(topic.admitted)),
      figure("Refused", reported(topic.refused), refused),
      figure(
        "Uncontrolled",
        format.perSecond(topic.uncontrolled),
        uncontrolled && "obeys no budget",
        uncontrolled && "warn",
      ),
    ]),
    uncontrolled && banner("warn", `${format.perSecond(topic.uncontrolled)} are not held back`, UNCONTROLLED),
    range &&
      timeline(key, axisOf(range), [
        chart("Rates", RATE, Object.values(throttleSeries(topic.cluster, topic.topic, range))),
      ]),
    topic.producers.length > 0 ? producers(topic) : h("p.empty", "No producer reports demand."),
  ]);
}

function reason(budget, cluster) {
  const source =
    budget.group == null
      ? `Override, published by watcher ${format.printable(budget.watcher)}`
      : [budget.mode === "observe" ? "Observing " : "For ", groupLink(budget.group, cluster)];
  return h("li", source, ": ", h("b", budgetText(budget.rate)), `, as ${format.printable(budget.reason)}.`);
}

function priorities(limits) {
  const stopped = Object.keys(limits).filter((priority) => limits[priority] === 0);
  return stopped.length > 0 && `none for ${stopped.join(", ")} priority`;
}

function producers(topic) {
  const top = topic.producers.reduce((most, each) => Math.max(most, each.demand), 1);
  const waits = (producer) => producer.waited >= 0.1;
  const bar = ({ admitted, refused }) =>
    h("span.bar", h("i.admitted", { "--part": admitted / top }), h("i.refused", { "--part": refused / top }));
  const key = [h("span.key", h("i.admitted"), "admitted"), h("span.key", h("i.refused"), "refused")];
  const observes = (each) =>
    each.would_refuse > 0 && h("span.tag", `would refuse ${format.perSecond(each.would_refuse)}`);
  const columns = [
    ["Producer", "name", (each) => [format.printable(each.producer), observes(each)]],
    ["Priority", "wide", (each) => each.priority],
    [key, "bars", bar],
    ["Offered/s", "number", (each) => format.rate(each.demand) + (waits(each) ? "+" : "")],
    ["Share/s", "number wide", (each) => (each.share == null ? "all" : format.rate(each.share))],
    ["Admitted/s", "number", (each) => format.rate(each.admitted)],
    ["Refused/s", "number wide", (each) => format.rate(each.refused)],
  ];
  return [
    more("producers", topic.producers, 10, (shown) =>
      table(columns, shown, (each) => `${each.priority} ${each.producer}`),
    ),
    topic.producers.some(waits) &&
      h("p.footnote", "+ Its callers wait for the budget, so real demand is higher than shown."),
  ];
}
