// The controls for the time range.

import { h, redraw } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";
import { choices, banner } from "./parts.js";
import { now } from "./poll.js";
import { changed, fixedRange, go, RANGES } from "./url.js";

let copied = null;

export function rangeControls(range) {
  const { from, to } = range;
  const half = (to - from) / 2;
  const presets = Object.keys(RANGES).map((name) => [name, { range: name, from: null, to: null }, name === range.name]);
  const move = (name, title, span, end) => {
    const last = Math.min(end, now());
    return h("a.button", { href: changed(fixedRange(last - span, last)), title, "aria-label": title }, icon(name));
  };
  const pinned = changed(fixedRange(from, to));
  const end = format.day(from) === format.day(to) ? format.second(to) : format.moment(to);
  return [
    h("div.range", [
      choices("Time range", presets),
      h("span.moves", [
        move("earlier", "Earlier", 2 * half, to - half),
        move("wider", "Zoom out", 4 * half, to + half),
        move("later", "Later", 2 * half, to + half),
      ]),
      h("span.span", `${format.moment(from)} – ${range.live ? "now" : end}, ${format.zone(to)}`),
      h(
        "button.button",
        { type: "button", onclick: () => share(pinned) },
        icon("link"),
        copied === location.href ? "Copied" : "Link to this range",
      ),
    ]),
    range.problem &&
      banner("warn", `The link's time range is not valid, so this is the last ${range.name}`, range.problem),
  ];
}

async function share(href) {
  go(href);
  try {
    await navigator.clipboard.writeText(location.origin + location.pathname + location.search);
  } catch {
    return; // Plain http has no clipboard, and a browser may refuse it. The link is in the address bar.
  }
  copied = location.href;
  redraw();
}
