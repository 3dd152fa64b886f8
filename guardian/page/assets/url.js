// The address bar holds all that decides a view. Only the query changes, so the page works under any path.

export const RANGES = { "5m": 300, "15m": 900, "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800 };
const LAST_TIME = 1e10; // Later than this, a time was probably given in milliseconds.

export function parameter(name) {
  return new URLSearchParams(location.search).get(name);
}

/** The link to a view. Null and empty parameters are left out. */
export function link(parameters) {
  const kept = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return kept.length ? `?${new URLSearchParams(kept)}` : location.pathname;
}

/** The link to the current view with some parameters changed. */
export function changed(parameters) {
  return link({ ...Object.fromEntries(new URLSearchParams(location.search)), ...parameters });
}

export function fixedRange(from, to) {
  return { range: null, from: Math.max(0, Math.floor(from)), to: Math.ceil(to) };
}

export function go(href, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new Event("navigated"));
}

/**
 * `{from, to}` of the URL, and the same as the API's `query`. A range that ends now is `live`, and one of RANGES
 * has a `name`. If the URL's is not valid, it is `fallback`, with the `problem`.
 */
export function timeRange(now, fallback) {
  const [from, to, name] = ["from", "to", "range"].map(parameter);
  const recent = (name, problem) => ({
    from: now - RANGES[name],
    to: now,
    live: true,
    name,
    problem,
    query: { since: name },
  });
  if (from !== null || to !== null) {
    const range = { from: Number(from || NaN), to: Number(to ?? now), live: to === null };
    range.query = { since: range.from, until: to && range.to };
    if (range.from >= 0 && range.to - range.from >= 1 && range.to < LAST_TIME) return range;
    return recent(fallback, "from and to must be seconds since the epoch, with from before to");
  }
  if (name === null || Object.hasOwn(RANGES, name)) return recent(name ?? fallback);
  return recent(fallback, `range must be one of ${Object.keys(RANGES).join(", ")}`);
}
