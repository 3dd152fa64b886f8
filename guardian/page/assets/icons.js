// Each verdict and each kind of event has a shape of its own, so that none depends on its colour.

import { h } from "./dom.js";

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  losing_data: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  stalled: "M2.25 2.25h11.5v11.5H2.25zM6.4 5.6v4.8M9.6 5.6v4.8",
  falling_behind: "M8 2l6.5 11.5h-13zM8 6.6v3M8 11.5v.01",
  no_members: `${CIRCLE}M3.7 12.3l8.6-8.6`,
  rewound: "M7.5 4v8L2 8zM14 4v8L8.5 8z",
  unknown: `${CIRCLE}M6.3 6.5a1.75 1.75 0 1 1 1.7 2.1M8 11.2v.01`,
  catching_up: "M2 4l4.5 4.5L9 6l5 5.5M14 7.5v4h-4",
  healthy: "M3 8.5l3.25 3.25L13 4.75",
  budget: "M2 3h12L9.5 8.5V13l-3-1.2V8.5z",
  override: "M3.5 14V2.5h9l-2 3 2 3h-9",
  rebalance: "M2.5 5.5h11l-3-3M13.5 10.5h-11l3 3",
  event: "M8 3l5 5-5 5-5-5z",
  silenced: "M2 6v4h2.5L8 13V3L4.5 6zM11 6.3l3.4 3.4M14.4 6.3L11 9.7",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9zM10.4 10.4L14 14",
  earlier: "M10 3.5L5.5 8l4.5 4.5",
  later: "M6 3.5L10.5 8 6 12.5",
  wider: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9zM10.4 10.4L14 14M5 7h4",
  link: "M6.5 9.5l3-3M7.5 4.5l1-1a2.83 2.83 0 0 1 4 4l-1 1M8.5 11.5l-1 1a2.83 2.83 0 0 1-4-4l1-1",
  theme: "M13.5 9.6A5.75 5.75 0 0 1 6.4 2.5a5.75 5.75 0 1 0 7.1 7.1z",
};

export function icon(name) {
  const d = Object.hasOwn(PATHS, name) ? PATHS[name] : PATHS.event;
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d }));
}
