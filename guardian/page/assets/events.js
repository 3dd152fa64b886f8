// Events: as a list, as a panel of a timeline under the verdicts, and as the view of all of them.

import * as api from "./api.js";
import { across, percent } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { stretches, valueAt } from "./grid.js";
import { icon } from "./icons.js";
import { choices, clusterTag, groupLink, historyProblem, more } from "./parts.js";
import { now } from "./poll.js";
import { rangeControls } from "./range.js";
import { changed, fixedRange, parameter, timeRange } from "./url.js";
import * as verdicts from "./verdicts.js";

// Where events are too close to draw apart, the first of these kinds is drawn.
const KINDS = ["loss", "rewind", "override", "verdict", "rebalance", "watcher", "budget"];
const MARKS = {
  loss: ["losing_data", "bad"],
  rewind: ["rewound", "warn"],
  budget: ["budget", "budget"],
  override: ["override", "budget"],
};
const AROUND = 300; // An event's link shows this many seconds on each side of it.

export function eventsView() {
  const range = timeRange(now(), "24h");
  const kind = parameter("kind");
  const answer = api.events({ cluster: parameter("cluster"), kind }, range);
  const kinds = [null, ...KINDS.toSorted()].map((each) => [each ?? "all", { kind: each }, each === kind]);
  const subject = (event) => [
    event.group != null
      ? groupLink(event.group, event.cluster, around(event))
      : event.topic != null && h("b", format.printable(event.topic)),
    clusterTag(event.cluster),
    " ",
  ];
  return {
    title: "Events",
    content: [
      h("div.heading", h("h1", "Events"), choices("Kind of event", kinds)),
      historyProblem(answer),
      h("section.card", rangeControls(range), answer.body && eventList(answer.body, 100, subject)),
    ],
  };
}

/** `subject` says what an event is about. Without it, each time links to the minutes around the event. */
export function eventList({ events, truncated }, few, subject) {
  const line = (event) => {
    const text = now() - event.time < 43200 ? format.second(event.time) : format.moment(event.time);
    const time = h("time", { datetime: new Date(event.time * 1000).toISOString() }, text);
    return h("li", { key: `${event.time} ${event.kind} ${event.group}` }, [
      subject ? time : h("a", { href: changed(around(event)) }, time),
      mark(event),
      h("span", subject?.(event), format.printable(event.text)),
    ]);
  };
  return [
    events.length === 0 && h("p.empty", "No events in this range."),
    more("events", events, few, (shown) => h("ol.events", shown.map(line))),
    truncated && h("p.footnote", "Only the newest events are shown. A shorter range has the rest."),
  ];
}

export function eventPanel(grid, events) {
  return (axis, cursor) => {
    const slot = (axis.to - axis.from) / Math.min(60, innerWidth / 24);
    const marks = []; // The events to draw, which are at least a slot apart.
    for (const event of events.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind))) {
      const visible = event.time >= axis.from && event.time <= axis.to;
      if (visible && marks.every(({ time }) => Math.abs(time - event.time) >= slot)) marks.push(event);
    }
    const distance = (event) => Math.abs(event.time - cursor.time);
    const near = cursor && [marks, events].flatMap((list) => list.filter((each) => distance(each) < slot / 2))[0];
    const verdict = cursor && grid && valueAt(grid, grid.verdict, cursor.time);
    const band = ({ from, to, value }) => {
      const [left, right] = [from, Math.min(to, axis.now)].map((time) => Math.min(1, Math.max(0, across(axis, time))));
      return h(
        "span.stretch",
        { class: verdicts.tone(value), "--at": percent(left), "--width": percent(right - left) },
        verdicts.badge(value),
      );
    };
    return h("div.panel", { key: "events" }, [
      h("div.legend.one-line", [
        h("h3", "Verdict and events"),
        near ? h("span.said", format.printable(near.text)) : verdict && verdicts.badge(verdict),
      ]),
      h("div.band", stretches(grid, grid?.verdict).map(band)),
      h(
        "div.marks",
        marks.map((event) => h("span", { "--at": percent(across(axis, event.time)) }, mark(event))),
      ),
    ]);
  };
}

function mark({ kind, to }) {
  const [shape, tone] = kind === "verdict" ? [to, verdicts.tone(to)] : (MARKS[kind] ?? [kind, "quiet"]);
  return h("span.mark", { class: tone, title: kind, role: "img", "aria-label": kind }, icon(shape));
}

function around({ time }) {
  return fixedRange(time - AROUND, time + AROUND);
}
