// How a group's condition is put: its verdict, what comes next, and its age against the limit.

import { h } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";

// Worst first.
const TONES = {
  losing_data: "bad",
  stalled: "bad",
  falling_behind: "warn",
  no_members: "warn",
  rewound: "warn",
  unknown: "quiet",
  catching_up: "info",
  healthy: "good",
};
export const VERDICTS = Object.keys(TONES);

export const tone = (verdict) => TONES[verdict] ?? "quiet";
export const label = (verdict) => verdict.replaceAll("_", " ");

/** A group with no members and nothing waiting is a finished job, which needs no attention. */
export const finished = (group) => group.verdict === "no_members" && group.lag === 0;
export const groupTone = (group) => (finished(group) ? "quiet" : tone(group.verdict));
export const rank = (group) => (finished(group) ? VERDICTS.length : VERDICTS.indexOf(group.verdict));

export function badge(verdict, shade = tone(verdict)) {
  return h("span.verdict", { class: shade }, icon(verdict), label(verdict));
}

/** The most urgent forecast, or null. A loss that is a day or more away is left out. */
export function outlook({ time_to_loss: loss, time_to_max_age: limit, time_to_drain: drain }) {
  const soon = (what, seconds, tone) => ({ text: `${what} in ${format.duration(seconds)}`, seconds, tone });
  if (loss != null && loss < 86400 && !(limit && limit < loss)) {
    return loss ? soon("loss", loss, "bad") : { text: "loss now", seconds: 0, tone: "bad" };
  }
  if (limit != null) return limit ? soon("max_age", limit, "warn") : { text: "past max_age", seconds: 0, tone: "bad" };
  return drain ? soon("caught up", drain, "info") : null;
}

export function ageMeter({ age, max_age: limit }) {
  if (age == null || !limit) return null;
  const used = age / limit;
  const title = `${Math.round(100 * used)}% of max_age ${format.duration(limit)}`;
  const tone = used >= 1 ? "bad" : used >= 0.75 ? "warn" : "quiet";
  return h("span.meter", { class: tone, "--part": Math.min(1, used), title, role: "img", "aria-label": title });
}
