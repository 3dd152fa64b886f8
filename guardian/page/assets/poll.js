// Reads the API. A view asks for what it needs each time it is drawn, and gets the latest answer at once. Each request
// repeats by itself until no view asks for it, so a slow or failing one holds up no other.

import { redraw } from "./dom.js";

const TIMEOUT = 10_000;
const requests = new Map();
let clockOffset = 0;

/** Seconds since the epoch by the watcher's clock, since the browser's may be wrong. */
export function now() {
  return Date.now() / 1000 + clockOffset;
}

/**
 * `{body, error}`: the last good answer, if any, and why the last attempt failed, if it did. The body stays while
 * `subject` does, even if `parameters` change.
 */
export function poll(path, subject, parameters = {}, seconds = 2) {
  const key = JSON.stringify([path, subject]);
  if (!requests.has(key)) requests.set(key, new Poll(path));
  const request = requests.get(key);
  request.want({ ...subject, ...parameters }, seconds);
  return request;
}

/** Ends the requests that nothing has asked for since the last call. */
export function dropUnused() {
  for (const [key, request] of requests) {
    if (!request.wanted) {
      request.stop();
      requests.delete(key);
    }
    request.wanted = false;
  }
}

class Poll {
  body = null;
  error = null;
  #path;
  #parameters;
  #seconds;
  #timer;
  #attempt;

  constructor(path) {
    this.#path = path;
  }

  want(parameters, seconds) {
    this.wanted = true;
    this.#seconds = seconds;
    if (JSON.stringify(parameters) === JSON.stringify(this.#parameters)) return;
    this.#parameters = parameters;
    this.stop();
    this.#send();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#attempt?.abort();
  }

  async #send() {
    const { signal } = (this.#attempt = new AbortController());
    const started = performance.now();
    const outcome = await get(this.#path, this.#parameters, signal);
    if (signal.aborted) return;
    Object.assign(this, outcome);
    redraw();
    // A busy watcher is asked less often. A hidden tab gets no animation frames, so it does not ask at all.
    const pause = Math.max(1000 * this.#seconds, Math.min(4 * (performance.now() - started), 5000));
    const resume = () => signal.aborted || this.#send();
    this.#timer = setTimeout(() => requestAnimationFrame(resume), this.error ? Math.min(pause, 5000) : pause);
  }
}

async function get(path, parameters, signal) {
  // Not relative to the document, whose URL may hold a password, which `fetch` refuses.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  let response;
  try {
    response = await fetch(url, { cache: "no-store", signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT)]) });
    const body = await response.json();
    setClock(Date.parse(response.headers.get("Date")));
    if (response.ok) return { body, error: null };
    return { error: typeof body.error === "string" ? body.error : `status ${response.status}` }; // Maybe a gateway's.
  } catch {
    const status = response && `${response.status} ${response.statusText}`.trim();
    return {
      error: status ? `the answer is not the watcher's JSON (status ${status})` : "the watcher does not answer",
    };
  }
}

function setClock(date) {
  const offset = (date - Date.now()) / 1000 + 0.5;
  // The header has whole seconds, and may be a little late.
  if (Math.abs(offset - clockOffset) > 3) clockOffset = offset;
}
