// Where the ticks of an axis go.

import * as format from "./format.js";

const DAY = 86400;
const DURATIONS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY];

/** The smallest of 1, 2, 2.5 or 5 times a power of ten that is at least `least`. It is whole from 1 up. */
export function decimalStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, power >= 10 ? 2.5 : 2, 5, 10].find((multiple) => multiple * power >= least);
}

export function durationStep(least) {
  return DURATIONS.find((step) => step >= least) ?? DAY * decimalStep(least / DAY);
}

/** From zero to `top`, at most four steps apart. */
export function valueTicks(top, stepOf) {
  const step = stepOf(top / 4);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, index) => index * step);
}

/** At most `most` round times of the local clock, with their labels. */
export function timeTicks(from, to, most) {
  const step = durationStep(Math.max(1, (to - from) / most));
  const offset = (time) => -60 * new Date(time * 1000).getTimezoneOffset();
  const ticks = [];
  for (let local = Math.ceil((from + offset(from)) / step) * step; local - offset(to) <= to; local += step) {
    const time = local - offset(local - offset(from)); // Summer time may begin or end within the range.
    const label = local % DAY === 0 ? format.day : step < 60 ? format.second : format.minute;
    ticks.push({ time, label: label(time) });
  }
  return ticks;
}
