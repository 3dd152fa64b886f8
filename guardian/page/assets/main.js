// Draws the view that the URL names, and draws it again whenever the URL, an answer of the API or the time changes.
// A view is a function of the chosen clusters that returns its `title`, its `content` and the `readings` that it shows.

import * as api from "./api.js";
import { h, render } from "./dom.js";
import { eventsView } from "./events.js";
import { groupView } from "./group.js";
import { groupsView } from "./groups.js";
import { footer, header } from "./header.js";
import { onKey } from "./keys.js";
import { banner } from "./parts.js";
import { dropUnused } from "./poll.js";
import { throttleView } from "./throttle.js";
import { go, link, parameter } from "./url.js";

let frame = null;
let place = currentPlace();

function currentView({ body, error }) {
  if (!body) return { title: "Connecting", content: error && banner("bad", "There are no readings", error) };
  const chosen = body.clusters.filter(({ name }) => [null, name].includes(parameter("cluster")));
  if (chosen.length === 0) {
    const content = [
      banner("bad", "No such cluster", `the watcher has none named ${parameter("cluster")}`),
      h("a", { href: link({}) }, "Show all groups"),
    ];
    return { title: "No such cluster", content };
  }
  if (parameter("group") !== null) return groupView(chosen, parameter("group"));
  return { throttle: throttleView, events: eventsView, groups: groupsView }[currentTab()](chosen);
}

function currentTab() {
  return (parameter("group") === null && ["throttle", "events"].find((name) => name === parameter("view"))) || "groups";
}

function currentPlace() {
  return JSON.stringify([currentTab(), parameter("group"), parameter("page")]);
}

function draw() {
  cancelAnimationFrame(frame);
  frame = null;
  const clusters = api.clusters();
  const view = currentView(clusters);
  dropUnused();
  document.title = `${view.title} · Guardian`;
  render(document.body, [
    header(currentTab(), clusters, view.readings),
    h("main", { tabindex: -1 }, view.content),
    footer(),
  ]);
}

function drawSoon() {
  frame ??= requestAnimationFrame(draw);
}

function onNavigation(event) {
  draw();
  const typing = document.activeElement.matches("input");
  if (place !== currentPlace() && event.type !== "popstate" && !typing) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  place = currentPlace();
}

/** Follows a link to another view without loading the page again. A click anywhere on a group's row opens it. */
function onClick(event) {
  const selecting = !getSelection().isCollapsed;
  const anchor =
    event.target.closest("a") ?? (!selecting && event.target.closest(".groups tbody tr")?.querySelector("a"));
  if (
    !anchor ||
    anchor.pathname !== location.pathname ||
    event.ctrlKey ||
    event.metaKey ||
    event.shiftKey ||
    event.altKey
  )
    return;
  event.preventDefault();
  go(anchor.href);
}

addEventListener("navigated", onNavigation);
addEventListener("popstate", onNavigation);
addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener("redraw", drawSoon);
addEventListener("resize", drawSoon);
setInterval(drawSoon, 1000);
draw();
