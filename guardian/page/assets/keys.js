// Keyboard shortcuts. Everything is also reached with Tab and Enter.

export const SHORTCUTS = [
  ["/", "search"],
  ["j k", "next, previous"],
  ["Enter", "open"],
  ["Esc", "back"],
];

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  const typing = event.target.matches("input");
  const inList = typing || event.target.matches("tbody .group-link");
  const actions = {
    ...(!typing && { "/": focusSearch, j: () => move(1), k: () => move(-1), Escape: back }),
    ...(inList && { ArrowDown: () => move(1), ArrowUp: () => move(-1) }),
    ...(typing && { Enter: () => rowLinks()[0]?.click() }),
  };
  if (event.target.matches("select") || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

function rowLinks() {
  return [...document.querySelectorAll("tbody .group-link")];
}

function move(step) {
  const links = rowLinks();
  const next = links.indexOf(document.activeElement) + step;
  (next < 0 ? document.querySelector("input") : links[next])?.focus();
}

function back() {
  document.querySelector(".tabs a").click();
}

function focusSearch() {
  if (!document.querySelector("input")) back();
  document.querySelector("input")?.focus();
}
