// Numbers, durations, times and names for people, as the command line writes them. What is unknown is a dash.

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function exact(number) {
  return number == null ? UNKNOWN : whole.format(number);
}

/** 1,234 and 12.3k, 123k, 1.2M. */
export function count(number) {
  if (number == null || Math.abs(number) < 9999.5) return exact(number);
  for (const suffix of "kMGTP") {
    number /= 1000;
    if (Math.abs(number) < 999.5) return number.toFixed(Math.abs(number) < 99.95 ? 1 : 0) + suffix;
  }
  return `${(number / 1000).toFixed(1)}E`;
}

const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** A round number on an axis: 0.5, 250, 2.5k, 10M. */
export function round(number) {
  return short.format(number).replace("K", "k").replace("B", "G");
}

export function rate(perSecond) {
  if (perSecond == null) return UNKNOWN;
  if (Math.abs(perSecond) < 0.05) return "0";
  return Math.abs(perSecond) < 9.95 ? perSecond.toFixed(1) : count(perSecond);
}

export function perSecond(value) {
  return value == null ? UNKNOWN : `${rate(value)}/s`;
}

export function growth(value) {
  return (value >= 0.05 ? "+" : "") + perSecond(value).replace("-", "−");
}

/** The two largest units: 2.4s, 45s, 3m20s, 5h02m, 3d04h. */
export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))}s`;
  seconds = Math.round(seconds);
  for (const [size, unit, part, small] of [
    [86400, "d", 3600, "h"],
    [3600, "h", 60, "m"],
    [60, "m", 1, "s"],
  ]) {
    if (seconds < size) continue;
    const rest = Math.floor((seconds % size) / part);
    return Math.floor(seconds / size) + unit + (rest ? String(rest).padStart(2, "0") + small : "");
  }
  return `${seconds}s`;
}

export function age(reading) {
  return (reading.age_estimated && reading.age != null ? "~" : "") + duration(reading.age);
}

export function plural(number, noun) {
  return `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Escapes the characters that would hide or reorder text, so that one name cannot pose as another. */
export function printable(text) {
  const escape = (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escape);
}

// Times are seconds since the epoch, and are shown in the browser's zone.
function timeFormat(options) {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (time) => format.format(time * 1000);
}

export const minute = timeFormat({ hour: "2-digit", minute: "2-digit" });
export const second = timeFormat({ timeStyle: "medium" });
export const day = timeFormat({ day: "numeric", month: "short" });
export const moment = (time) => `${day(time)} ${second(time)}`;

export function zone(time) {
  const parts = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" }).formatToParts(time * 1000);
  return parts.find((part) => part.type === "timeZoneName").value;
}
