// History comes as a grid: value `i` of a series is of the `step` seconds from `start + i * step`, and null is a gap.

export function valueAt(grid, values, time) {
  return values?.[Math.floor((time - grid.start) / grid.step)] ?? null;
}

/** Runs of `[time, value]` that may be joined by a line. None spans a gap. */
export function runs(grid, values = []) {
  const found = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (values[index - 1] == null) found.push([]);
    found.at(-1).push([grid.start + (index + 0.5) * grid.step, value]);
  });
  return found;
}

/** `{from, to, value}` for each stretch of equal values. Gaps have none. */
export function stretches(grid, values = []) {
  const found = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (value !== values[index - 1]) found.push({ from: grid.start + index * grid.step, value });
    found.at(-1).to = grid.start + (index + 1) * grid.step;
  });
  return found;
}

export function peak(values = []) {
  const known = values.filter((value) => value != null);
  return known.length ? known.reduce((a, b) => Math.max(a, b)) : null;
}
