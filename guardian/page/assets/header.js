// What is around every view: the tabs, the choice of cluster, how old the readings are, and the theme.

import { h } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";
import { SHORTCUTS } from "./keys.js";
import { changed, go, link, parameter } from "./url.js";

const TABS = { groups: "Groups", throttle: "Throttle", events: "Events" };
const root = document.documentElement;

root.dataset.theme = storage()?.getItem("guardian-theme") ?? "";

export function header(current, clusters, readings = []) {
  const cluster = parameter("cluster");
  const tab = ([view, text]) =>
    h(
      "a",
      { href: link({ view: view === "groups" ? null : view, cluster }), "aria-current": view === current && "page" },
      text,
    );
  const named = clusters.body?.clusters.filter(({ name }) => name !== null) ?? [];
  return h("header.top", [
    h(
      "a.brand",
      { href: link({}) },
      h("img", { src: "assets/icon.svg", alt: "", width: 22, height: 22 }),
      h("span", "Guardian"),
    ),
    h("nav.tabs", { "aria-label": "Views" }, Object.entries(TABS).map(tab)),
    named.length > 0 && clusterMenu(named, cluster),
    status(clusters, readings),
    h(
      "button.button",
      { type: "button", onclick: switchTheme, title: "Light or dark", "aria-label": "Light or dark" },
      icon("theme"),
    ),
  ]);
}

export function footer() {
  return h("footer", [
    h(
      "span.shortcuts",
      SHORTCUTS.map(([keys, action]) =>
        h(
          "span",
          keys.split(" ").map((key) => h("kbd", key)),
          action,
        ),
      ),
    ),
    h("a", { href: "metrics" }, "Metrics"),
  ]);
}

function clusterMenu(clusters, chosen) {
  const onchange = ({ target }) =>
    go(changed({ cluster: target.value, page: null, ...(!target.value && { group: null }) }));
  const option = (value, text) =>
    h("option", { key: `${value} ${chosen}`, value, selected: value === (chosen ?? "") && "" }, text);
  return h("select", { "aria-label": "Cluster", onchange }, [
    option("", "All clusters"),
    clusters.map(({ name, up }) => option(name, up ? name : `${name} (down)`)),
  ]);
}

function status({ body, error }, readings) {
  const chosen = body?.clusters.filter(({ name }) => [null, name].includes(parameter("cluster"))) ?? [];
  const failed = readings.length
    ? readings.filter((each) => each.stale || each.error).length
    : chosen.filter(({ up }) => !up).length;
  const waiting = !body || readings.some((each) => !each.body && !each.error);
  const [tone, text] =
    (error && ["bad", "Disconnected"]) ||
    (failed > 0 && failed === chosen.length && ["bad", "Stale"]) ||
    (failed > 0 && ["warn", `${format.plural(failed, "cluster")} stale`]) ||
    (waiting ? ["quiet", "Connecting"] : ["good", "Live"]);
  return h(
    "span.status",
    { class: tone, role: "status" },
    ["bad", "warn"].includes(tone) ? icon("falling_behind") : h("i"),
    text,
  );
}

/** Switches away from the system's theme, or back to following it. */
function switchTheme() {
  root.dataset.theme = root.dataset.theme ? "" : matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  storage()?.setItem("guardian-theme", root.dataset.theme);
}

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // The browser blocks site data.
  }
}
