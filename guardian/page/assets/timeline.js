// Stacks panels on one time axis, with one cursor. A panel is a function of the axis and the cursor.

import { across, percent } from "./chart.js";
import { h, redraw } from "./dom.js";
import * as format from "./format.js";
import { now } from "./poll.js";
import { timeTicks } from "./scales.js";
import { changed, fixedRange, go } from "./url.js";

const LEAST_DRAG = 0.01; // Of the axis.
const LEAST_SPAN = 30;
const KEY_STEPS = { ArrowLeft: -0.01, ArrowRight: 0.01, PageUp: -0.1, PageDown: 0.1, Home: -1, End: 1 };

// The timeline that has the cursor, where it is as a part of the axis, and where a selection began.
let pointed = null;

/** The axis of a range. One that follows the clock can leave a part `ahead` for forecasts. */
export function axisOf(range, ahead = 0) {
  const { live } = range;
  return { from: range.from, to: range.to + (live ? ahead * (range.to - range.from) : 0), now: now(), live };
}

export function timeline(id, axis, panels) {
  const timeAt = (part) => axis.from + part * (axis.to - axis.from);
  const { part, anchor } = pointed?.id === id ? pointed : {};
  const cursor = part === undefined ? null : { time: timeAt(part) };
  const present = across(axis, axis.now);

  const point = (part, anchor) => {
    pointed = part === null ? null : { id, part: Math.min(1, Math.max(0, part)), anchor };
    redraw();
  };
  const partOf = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    return (event.clientX - left) / width;
  };
  const zoom = () => {
    const ends = [pointed?.anchor, pointed?.part];
    if (Math.abs(ends[0] - ends[1]) >= LEAST_DRAG) {
      const [from, to] = ends.map(timeAt).sort((a, b) => a - b);
      go(changed(fixedRange(from, Math.max(to, from + LEAST_SPAN))));
    }
    point(null);
  };
  const listeners = {
    // A finger moves the cursor. A mouse also selects a range, by dragging.
    onpointerdown(event) {
      const selects = event.pointerType === "mouse" && event.button === 0;
      if (selects) event.currentTarget.setPointerCapture(event.pointerId);
      point(partOf(event), selects ? Math.min(1, Math.max(0, partOf(event))) : undefined);
    },
    onpointermove: (event) => point(partOf(event), pointed?.anchor),
    onpointerup: (event) => event.pointerType === "mouse" && zoom(),
    onpointerleave: (event) => event.pointerType === "mouse" && point(null),
    onpointercancel: () => point(null),
    onblur: () => point(null),
    onkeydown(event) {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const from = pointed?.part ?? Math.min(1, present);
      if (Object.hasOwn(KEY_STEPS, event.key))
        point(from + KEY_STEPS[event.key], event.shiftKey ? (pointed?.anchor ?? from) : undefined);
      else if (event.key === "Enter") zoom();
      else if (event.key === "Escape" && pointed) point(null);
      else return;
      event.preventDefault();
    },
  };

  const ticks = timeTicks(axis.from, axis.to, Math.min(10, innerWidth / 90)).filter(
    ({ time }) => across(axis, time) < 0.97,
  );
  const at = (part) => ({ "--at": percent(part) });
  const label = "Charts. Arrow keys move the cursor, Shift selects a range, and Enter zooms to it.";
  return h("div.timeline", { tabindex: 0, role: "group", "aria-label": label, ...listeners }, [
    h("div.layer", [
      ticks.map(({ time }) => h("i.rule", at(across(axis, time)))),
      present < 0.99 && h("div.future", at(Math.max(0, present)), axis.live && "forecast"),
    ]),
    panels.map((panel) => panel && panel(axis, cursor)),
    h(
      "div.times",
      ticks.map(({ time, label }) => h("span", at(across(axis, time)), label)),
    ),
    cursor &&
      h("div.layer.over", [
        anchor !== undefined &&
          h("div.selection", { ...at(Math.min(anchor, part)), "--width": percent(Math.abs(part - anchor)) }),
        h("i.cursor", at(part)),
        h("output", at(part), format.moment(cursor.time)),
      ]),
  ]);
}
