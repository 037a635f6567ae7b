// Which of a run's tasks the timeline lists, in what order, and the controls for that.

import { cached, escalated, unverified } from "./board.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { STATES, search } from "./parts.js";
import { amend, amended } from "./route.js";

const TROUBLE = new Set(["failed", "exhausted", "waiting", "paused", "stopped"]);
const FILTERS = {
  trouble: (row) => TROUBLE.has(row.state),
  escalated,
  unverified,
  ...Object.fromEntries(STATES.map((state) => [state, (row) => row.state === state])),
};
const ORDERS = {
  cost: ["dearest first", (row) => row.known_cost_usd],
  time: ["slowest first", ({ steps }) => steps.reduce((sum, { start, end }) => sum + (end ?? start) - start, 0)],
};

const sizes = cached((rows) => Object.entries(FILTERS).map(([name, test]) => [name, rows.filter(test).length]));

/** Each word of `text` must be in a task's name, item or reason. */
export const listed = cached((rows, show, node, text = "", sort) => {
  const test = Object.hasOwn(FILTERS, show) ? FILTERS[show] : () => true;
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = ({ name, item = "", reason = "" }) => {
    const said = `${name} ${item} ${reason}`.toLowerCase();
    return words.every((word) => said.includes(word));
  };
  const kept = rows.filter((row) => test(row) && (!node || row.node === node) && (!words.length || fits(row)));
  if (!Object.hasOwn(ORDERS, sort)) return kept;
  const size = ORDERS[sort][1];
  return kept.sort((one, other) => size(other) - size(one));
});

export function filters(rows, { show, node, sort }) {
  const select = (label, key, chosen = "", options) =>
    h(
      "select",
      { "aria-label": label, onchange: (event) => amend({ [key]: event.target.value }) },
      options.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text)),
    );
  const kinds = sizes(rows)
    .filter(([name, size]) => size > 0 || name === show)
    .map(([name, size]) => [name, `${name === "trouble" ? "all trouble" : name} (${count(size)})`]);
  const orders = Object.entries(ORDERS).map(([name, [text]]) => [name, text]);
  return [
    search("Find a task, item or reason"),
    select("Show", "show", show, [["", `all tasks (${count(rows.length)})`], ...kinds]),
    select("Sort", "sort", sort, [["", "in order"], ...orders]),
    node && h("a.button", { href: amended({ node: null }), title: "Show every task" }, `Only ${node} ✕`),
  ];
}
