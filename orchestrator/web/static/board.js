// A run's rows as the page keeps them. The server sends them all once, and after that only those that change.

import { link, saved, use } from "./api.js";
import { atLeast, dollars } from "./format.js";

export function useBoard(run) {
  return use(`runs/${run}`, { every: 150, patience: 1, merge });
}

/** Whether the run is going, as far as the page can know. */
export function isLive(head) {
  return !saved && !link.lost && head.status === "running";
}

/** The run's clock now. */
export function clock(head) {
  return head.seconds + (isLive(head) ? Math.max(Date.now() / 1000 - head.updated, 0) : 0);
}

export function escalated(row) {
  return row.steps.length > 1 && row.steps.at(-1).attempt > row.steps[0].attempt;
}

/** Nothing while the first call is out: its cost is not zero, only not known yet. */
export function costOf({ known_cost_usd: known, unpriced, steps }) {
  if (unpriced) return atLeast(known);
  return (known > 0 || steps.some((step) => step.outcome)) && dollars(known);
}

export function unverified(row) {
  return row.state === "succeeded" && !row.verified;
}

function merge(before, { head, version, nodes, rows }) {
  const board = nodes ? { nodes: new Map(nodes.map((node) => [node.name, { ...node, rows: new Map() }])) } : before;
  for (const row of rows) board.nodes.get(row.node).rows.set(row.name, row);
  const inOrder = [];
  for (const node of board.nodes.values()) node.rows.forEach((row) => inOrder.push(row));
  return { nodes: board.nodes, rows: inOrder, head, version };
}

/** `work`, done again only when one of its arguments has changed. */
export function cached(work) {
  let last = null;
  return (...given) => {
    if (!last?.given.every((value, at) => value === given[at])) last = { given, result: work(...given) };
    return last.result;
  };
}
