// Which groups the list shows, and in what order.

import { label, rank } from "./verdicts.js";

const largest = (field) => (a, b) => (b[field] ?? -1) - (a[field] ?? -1); // What is unknown goes last.
const byName = (a, b) => (a.group > b.group) - (a.group < b.group);
// The lag of a healthy group changes with each commit. Only its magnitude counts, so that rows seldom swap places.
const weight = (row) => (row.lag == null ? -1 : row.verdict === "healthy" ? String(row.lag).length : row.lag);

export const SORTS = {
  verdict: (a, b) => rank(a) - rank(b) || weight(b) - weight(a),
  name: byName,
  lag: largest("lag"),
  age: largest("age"),
  in: largest("produce_rate"),
  out: largest("drain_rate"),
};

/** The rows that match every word of `query`, in any case. `*` stands for any text. */
export function search(rows, query, sort) {
  const words = query
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.split("*"));
  const matches = (row) => {
    const names = [
      row.group,
      row.cluster ?? "",
      label(row.verdict),
      row.verdict,
      ...row.topics.map(({ topic }) => topic),
    ];
    const texts = [...names, ...(row.members ?? []).flatMap(({ client, host }) => [client, host])].map((text) =>
      text.toLowerCase(),
    );
    return words.every((pieces) => texts.some((text) => hasInOrder(text, pieces)));
  };
  const order = Object.hasOwn(SORTS, sort) ? SORTS[sort] : SORTS.verdict;
  return (words.length ? rows.filter(matches) : rows).toSorted((a, b) => order(a, b) || byName(a, b));
}

function hasInOrder(text, pieces) {
  let from = 0;
  return pieces.every((piece) => {
    const index = text.indexOf(piece, from);
    from = index + piece.length;
    return index >= 0;
  });
}
