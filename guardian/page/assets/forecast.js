// Draws the watcher's forecasts as lines. A trend that the verdict has not accepted has no line.

const GROWING = ["falling_behind", "stalled", "no_members", "losing_data"];

/** `{lag, age, max_age}`, each two points from `time` to at most `until`, or null. */
export function forecast(group, time, until) {
  const towards = (value, target, seconds) => {
    if (value == null || until <= time) return null;
    const shown = Math.min(seconds, until - time);
    return [
      [time, value],
      [time + shown, value + ((target - value) * shown) / seconds],
    ];
  };
  const { lag, age, growth, time_to_drain: drained, time_to_max_age: limit } = group;
  const growing = growth > 0 && GROWING.includes(group.verdict);
  const ahead = until - time;
  return {
    max_age: towards(group.max_age, group.max_age, ahead),
    lag: drained ? towards(lag, 0, drained) : growing ? towards(lag, lag + growth * ahead, ahead) : null,
    age: limit ? towards(age, group.max_age, limit) : drained ? towards(age, 0, drained) : null,
  };
}
