// The list of all groups, worst first.

import * as api from "./api.js";
import { lines } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { peak, runs } from "./grid.js";
import { icon } from "./icons.js";
import { clusterTag, groupLink, historyProblem, outage, problems, silenceTags } from "./parts.js";
import { now } from "./poll.js";
import { search, SORTS } from "./search.js";
import { budgetTags } from "./throttle.js";
import { changed, go, parameter, RANGES } from "./url.js";
import * as verdicts from "./verdicts.js";

const PAGE = 50;
const TREND = "15m";

export function groupsView(clusters) {
  const readings = clusters.map((cluster) => api.readings(cluster));
  const all = readings.flatMap(({ cluster, body, stale }) => {
    const shared = { cluster, stale, throttle: api.throttle(cluster), silences: api.silences(cluster).body };
    return (body?.groups ?? []).map((group) => ({ ...group, ...shared }));
  });
  const found = search(all, parameter("q") ?? "", parameter("sort"));
  const rows = found.filter((row) => [null, row.verdict].includes(parameter("verdict")));
  const pages = Math.max(1, Math.ceil(rows.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(parameter("page")) || 1));
  const shown = rows.slice((page - 1) * PAGE, page * PAGE);
  const trends = new Map(
    [...Map.groupBy(shown, (row) => row.cluster)].map(([cluster, own]) => [
      cluster,
      api.trends(
        cluster,
        own.map((row) => row.group),
        TREND,
      ),
    ]),
  );
  const axis = trendAxis([...trends.values()]);
  const errors = readings.flatMap(({ cluster, body }) =>
    (body?.errors ?? []).map(({ message }) => (cluster ? `on cluster ${cluster}, ${message}` : message)),
  );

  return {
    title: "Groups",
    readings,
    content: [
      h("h1.unseen", "Groups"),
      readings.map(outage),
      problems(errors),
      readings.every(({ error }) => !error) && historyProblem(...trends.values()),
      h(
        "div.toolbar",
        searchBox(),
        verdictFilter(
          found,
          readings.every(({ stale }) => stale),
        ),
      ),
      h("section.card.flush", [
        shown.length > 0
          ? h(
              "table.groups",
              h("thead", headings(axis)),
              h(
                "tbody",
                shown.map((row) => line(row, trends.get(row.cluster).body, axis)),
              ),
            )
          : h("p.empty", whyEmpty(all, readings)),
        pages > 1 && pager(page, pages, rows.length),
      ]),
    ],
  };
}

function whyEmpty(all, readings) {
  if (all.length > 0)
    return ["No group matches. ", h("a", { href: changed({ q: null, verdict: null }) }, "Show all groups")];
  return readings.every(({ body }) => body) ? "The watcher sees no groups." : "Waiting for readings…";
}

function searchBox() {
  const label = "Search groups, topics and clients";
  const oninput = (event) => go(changed({ q: event.target.value, page: null }), { replace: true });
  const attributes = {
    type: "search",
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
    autocapitalize: "off",
    maxlength: 200,
  };
  return h(
    "label.search",
    icon("search"),
    h("input", { ...attributes, value: parameter("q") ?? "", oninput }),
    h("kbd", "/"),
  );
}

function verdictFilter(rows, stale) {
  const chosen = parameter("verdict");
  const counts = Map.groupBy(rows, (row) => row.verdict);
  const chip = (verdict, content, count) =>
    h(
      "a.chip",
      { key: verdict, href: changed({ verdict, page: null }), "aria-current": verdict === chosen && "true" },
      content,
      h("b", format.exact(count)),
    );
  const listed = verdicts.VERDICTS.filter((verdict) => counts.has(verdict) || verdict === chosen);
  return h("nav.chips", { "aria-label": "Verdicts", class: stale && "stale" }, [
    listed.length > 0 && chip(null, "All", rows.length),
    listed.map((verdict) => chip(verdict, verdicts.badge(verdict), counts.get(verdict)?.length ?? 0)),
  ]);
}

function headings(axis) {
  const chosen = Object.hasOwn(SORTS, parameter("sort")) ? parameter("sort") : "verdict";
  const heading = (text, sort, classes) => {
    const order = sort === chosen && (sort === "name" ? "ascending" : "descending");
    return h(
      "th",
      { class: classes, scope: "col", "aria-sort": order },
      h("a", { href: changed({ sort, page: null }) }, text),
    );
  };
  return h("tr", [
    heading("Verdict", "verdict", "state"),
    heading("Group", "name", "about"),
    h("th.trend", { scope: "col" }, `Last ${Math.round((axis.to - axis.from) / 60)}m`),
    heading("Lag", "lag", "number"),
    heading("Age", "age", "number"),
    heading("In/s", "in", "number"),
    heading("Out/s", "out", "number"),
  ]);
}

function line(row, trends, axis) {
  const outlook = verdicts.outlook(row);
  const number = (label, value, below) => h("td.number", { "data-label": label }, h("b", value), below);
  const changing = Math.abs(row.growth) >= 0.05 && row.verdict !== "healthy";
  return h(
    "tr",
    { key: `${row.cluster} ${row.group}`, class: `${verdicts.groupTone(row)} ${row.stale ? "stale" : ""}` },
    [
      h(
        "td.state",
        verdicts.badge(row.verdict, verdicts.groupTone(row)),
        row.stale ? h("small", "stale") : outlook && h("small", outlook.text),
      ),
      h("td.about", [
        groupLink(row.group, row.cluster),
        clusterTag(row.cluster),
        budgetTags(row, row.throttle),
        silenceTags(row.silences, row.group),
        h("p", format.printable(row.evidence)),
      ]),
      h("td.trend", trends && Object.hasOwn(trends.groups, row.group) && sparkline(row, trends, axis)),
      number("Lag", format.count(row.lag), changing && h("small", format.growth(row.growth))),
      number("Age", format.age(row), verdicts.ageMeter(row)),
      number("In/s", format.rate(row.produce_rate)),
      number("Out/s", format.rate(row.drain_rate)),
    ],
  );
}

/** Whole minutes up to now, and fewer than TREND while the history is young. */
function trendAxis(answers) {
  const starts = answers.flatMap(({ body }) =>
    Object.values(body?.groups ?? {}).map(({ lag }) => runs(body, lag)[0]?.[0][0] ?? now()),
  );
  const known = starts.length > 0 ? now() - Math.min(...starts) : Infinity;
  return { from: now() - Math.min(RANGES[TREND], 60 * Math.max(1, Math.ceil(known / 60))), to: now() };
}

function sparkline(row, grid, axis) {
  const values = grid.groups[row.group].lag;
  // The top is at least 10 s of traffic, so that a trivial lag looks small.
  const top = 1.05 * Math.max(10, 10 * row.produce_rate, peak(values));
  return h(
    "svg.sparkline",
    { role: "img", "aria-label": `Peak lag ${format.count(peak(values))}` },
    lines([{ grid, values, filled: true }], axis, top),
  );
}

function pager(page, pages, total) {
  const step = (text, to) => to >= 1 && to <= pages && h("a.button", { key: text, href: changed({ page: to }) }, text);
  const [first, last, all] = [(page - 1) * PAGE + 1, Math.min(total, page * PAGE), total].map(format.exact);
  const span = `${first}–${last} of ${all}`;
  return h("nav.pager", { "aria-label": "Pages" }, h("span", span), step("Previous", page - 1), step("Next", page + 1));
}
