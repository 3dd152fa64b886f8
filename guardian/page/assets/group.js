// One group: its diagnosis, its history and events on one time axis, its partitions and its members.

import * as api from "./api.js";
import { h } from "./dom.js";
import { eventList } from "./events.js";
import * as format from "./format.js";
import { groupHistory } from "./history.js";
import { members } from "./members.js";
import { partitions } from "./partitions.js";
import { figure, banner, outage, problems, silenceTags } from "./parts.js";
import { now } from "./poll.js";
import { rangeControls } from "./range.js";
import { budgetTags } from "./throttle.js";
import { changed, timeRange } from "./url.js";
import * as verdicts from "./verdicts.js";

export function groupView(clusters, name) {
  if (clusters.length > 1) return clusterChoice(clusters, name);
  const cluster = clusters[0].name;
  const readings = api.readings(clusters[0], name);
  // The API takes a name as a pattern too, so it may answer with other groups.
  const group = readings.body?.groups.find((each) => each.group === name);
  const errors = (readings.body?.errors ?? []).map((error) => error.message);
  const range = timeRange(now(), "15m");
  const { events, charts, problem } = groupHistory(clusters[0], name, group, range, readings);
  const stale = readings.stale && "stale";

  return {
    title: format.printable(name),
    readings: [readings],
    content: [
      outage(readings),
      h("div.heading", { class: stale }, [
        h("h1", format.printable(name)),
        group &&
          h(
            "span.pill",
            { class: verdicts.groupTone(group) },
            !range.live && "now",
            verdicts.badge(group.verdict, verdicts.groupTone(group)),
          ),
        group && budgetTags({ ...group, cluster }, api.throttle(cluster)),
        silenceTags(api.silences(cluster).body, name),
        h("span.facts", [cluster, group?.kind, group?.state].filter(Boolean).map(format.printable).join(" · ")),
      ]),
      group && h("p.diagnosis", { class: stale }, format.printable(group.evidence)),
      group || !readings.body
        ? problems(errors)
        : banner("warn", "There is no current reading of this group", errors[0]),
      !readings.error && problem,
      group && h("dl.figures.card", { class: stale }, figures(group, range.live ? "" : " now")),
      h("section.card", { key: "history" }, rangeControls(range), charts),
      h("div.columns", [
        group && h("div", { class: stale }, partitions(group)),
        h("div", { key: "side" }, [
          h("section.card", h("header", h("h2", "Events")), events && eventList(events, 6)),
          group && h("div", { class: stale }, members(group)),
        ]),
      ]),
    ],
  };
}

function clusterChoice(clusters, name) {
  const choice = (cluster) => h("a.button", { href: changed({ cluster: cluster.name }) }, cluster.name);
  return {
    title: format.printable(name),
    content: [h("h1", format.printable(name)), h("p.card.chips", "On which cluster?", clusters.map(choice))],
  };
}

/** `when` tells the figures from the charts of an earlier time. */
function figures(group, when) {
  const outlook = verdicts.outlook(group);
  const limit = group.max_age == null ? "no max_age is set" : `of max_age ${format.duration(group.max_age)}`;
  const needed =
    group.capacity_needed >= 1.05 &&
    group.verdict === "falling_behind" &&
    `needs ${group.capacity_needed.toFixed(1)}× this`;
  const noForecast =
    group.growth == null ? [format.UNKNOWN, "the rates are unknown"] : ["none", "no limit is near at these rates"];
  return [
    figure(`Lag${when}`, format.count(group.lag), group.growth != null && format.growth(group.growth)),
    figure(`Age${when}`, [format.age(group), verdicts.ageMeter(group)], limit),
    figure(`In${when}`, format.perSecond(group.produce_rate), format.plural(group.topics.length, "topic")),
    figure(
      `Out${when}`,
      format.perSecond(group.drain_rate),
      needed || (group.members && format.plural(group.members.length, "member")),
    ),
    outlook
      ? figure("Forecast", outlook.text, outlook.seconds > 0 && "at these rates", outlook.tone)
      : figure("Forecast", ...noForecast),
  ];
}
