// The requests that the page makes. Each gives `{body, error}`, as `poll` does.

import { now, poll } from "./poll.js";

const STALE_AFTER = 15; // Seconds beyond the watcher's interval.
const MAX_TOPICS = 40;

export const clusters = () => poll("clusters", {}, {}, 5);
export const throttle = (cluster) => poll("throttle", { cluster });
export const silences = (cluster) => poll("silences", { cluster }, {}, 10);

/** The readings of one group or of all, their `age`, and whether they are `stale`. */
export function readings({ name: cluster, interval }, group) {
  const { body, error } = poll("groups", { cluster, group, partitions: group !== undefined });
  const age = body && Math.max(0, now() - body.time);
  return { cluster, body, error, age, stale: body !== null && (error !== null || age > STALE_AFTER + interval) };
}

export function trends(cluster, groups, since) {
  return poll("history/trends", { cluster }, { group: groups.toSorted(), since, points: 92 }, 10);
}

/** About one point for each sample, as more would make steps. The number is rounded, so that it seldom changes. */
export function groupHistory({ name: cluster, interval }, group, range) {
  const samples = Math.max(4, (range.to - range.from) / interval);
  const points = Math.min(500, 1 + Math.ceil(1.15 ** Math.ceil(Math.log(samples) / Math.log(1.15))));
  return over(range, "history/group", { cluster, group }, { points });
}

export const partitionHistory = (cluster, group, range) =>
  over(range, "history/partitions", { cluster, group }, { points: 150 });
export const throttleHistory = (cluster, topic, range) =>
  over(range, "history/throttle", { cluster, topic }, { points: 450 });

export function events(subject, range, { topics = [] } = {}) {
  return over(range, "events", subject, { topic: topics.slice(0, MAX_TOPICS), limit: 500 });
}

/** The longer the range, the less often it is asked for. One that has ended hardly changes. */
function over({ from, to, query }, path, subject, parameters) {
  const seconds = to < now() - 60 ? 60 : Math.min(60, Math.max(2, (to - from) / 450));
  return poll(path, subject, { ...parameters, ...query }, seconds);
}
