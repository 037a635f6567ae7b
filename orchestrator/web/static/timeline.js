// A line for each task, with a bar for each attempt. Only the lines near the screen are in the document.

import { cached, clock, costOf, escalated, unverified } from "./board.js";
import { h, measure } from "./dom.js";
import { count, duration, percent, rung, some, ticks } from "./format.js";
import { STATES, choice, empty, search, stateIcon } from "./parts.js";
import { amend, amended, here } from "./route.js";
import { OUTCOMES, legend, mark, path } from "./rungs.js";

const SPARE_LINES = 8;
// With more lines than this, a bar on the run's clock is too thin to read.
const MOST_ON_CLOCK = 100;
const FILTERS = {
  escalated,
  unverified,
  ...Object.fromEntries(STATES.map((state) => [state, (row) => row.state === state])),
};

const sizes = cached((rows) => Object.entries(FILTERS).map(([name, test]) => [name, rows.filter(test).length]));
const filtered = cached((rows, show, node, text = "") => {
  const test = Object.hasOwn(FILTERS, show) ? FILTERS[show] : () => true;
  const wanted = text.toLowerCase();
  return rows.filter((row) => test(row) && (!node || row.node === node) && row.name.toLowerCase().includes(wanted));
});

const longest = cached((rows, aligned, now) => {
  const reach = ({ steps }) => (steps.length ? (steps.at(-1).end ?? now) - (aligned ? steps[0].start : 0) : 0);
  return rows.reduce((most, row) => Math.max(most, reach(row)), 0.001);
});

export function timeline(board) {
  const { query } = here();
  const rows = filtered(board.rows, query.show, query.node, query.find);
  const from = query.from ?? (board.rows.length > MOST_ON_CLOCK ? "task" : "run");
  return h(
    "section.card.timeline",
    toolbar(board, query, from),
    rows.length
      ? lines(rows, clock(board.head), from === "task")
      : empty("No task fits", "Change the filter to see others."),
    h("footer", legend(), h("small", some(rows.length, "task"))),
  );
}

function toolbar(board, { show, node }, from) {
  const option = ([name, size]) =>
    (size > 0 || name === show) && h("option", { value: name, selected: name === show }, `${name} (${count(size)})`);
  return h(
    "div.toolbar",
    search("Find a task"),
    h(
      "select",
      { "aria-label": "Show", onchange: (event) => amend({ show: event.target.value }) },
      h("option", { value: "", selected: !show }, `all tasks (${count(board.rows.length)})`),
      sizes(board.rows).map(option),
    ),
    node && h("a.button", { href: amended({ node: null }), title: "Show every task" }, `Only ${node} ✕`),
    choice("Measure time from", { run: "Run's clock", task: "From task start" }, from, (value) =>
      amend({ from: value }),
    ),
  );
}

function lines(rows, now, aligned) {
  const height = innerWidth > 860 ? 52 : 100;
  const above = -measure("lines").top;
  const first = Math.max(Math.floor(above / height) - SPARE_LINES, 0);
  const visible = rows.slice(first, Math.max(Math.ceil((above + innerHeight) / height), 0) + SPARE_LINES);
  const origin = (row) => (aligned ? row.steps[0].start : 0);
  const span = longest(rows, aligned, now);
  const unit = span > 7200 ? 3600 : span > 180 ? 60 : 1;
  const marks = ticks(0, (0.95 * span) / unit, innerWidth > 1100 ? 7 : 4).map((tick) => tick * unit);
  const place = (seconds) => percent(seconds / span, 3);
  const track = (row) =>
    row.steps.map((step) => bar(step, place(step.start - origin(row)), place((step.end ?? now) - step.start)));
  return [
    h(
      "div.line.axis",
      { "aria-hidden": true },
      h("span.who", "Task"),
      h("span.way", "Attempts"),
      h(
        "span.track",
        marks.map((tick) => h("span", { style: { left: place(tick) } }, tick ? duration(tick) : "0")),
      ),
      h("span.cost", "Cost"),
    ),
    h(
      "ol",
      {
        id: "lines",
        onkeydown: walk,
        style: {
          height: `${rows.length * height}px`,
          "padding-top": `${Math.min(first, rows.length) * height}px`,
          "--line": `${height}px`,
          "--tick": place(marks[1] ?? span),
        },
      },
      visible.map((row, at) =>
        h("li", { key: row.name, "aria-posinset": first + at + 1, "aria-setsize": rows.length }, line(row, track(row))),
      ),
    ),
  ];
}

function line(row, track) {
  const state = row.state === "succeeded" ? !row.verified && "unverified" : row.state;
  const repeats = row.retries && `${some(row.retries, "transient error")}`;
  const detail = [state, repeats, row.reason].filter(Boolean).join(" · ");
  return h(
    "a.line",
    { href: amended({ task: row.name }) },
    h(
      "span.who",
      stateIcon(row.state),
      h("span", h("b", { title: row.name }, row.name), h("small", { title: detail }, detail)),
    ),
    h("span.way", path(row.steps, 32)),
    h("span.track", { "aria-hidden": true }, track),
    h("span.cost", costOf(row)),
  );
}

function bar(step, left, width) {
  const outcome = step.end === null ? "running" : step.outcome;
  const ending =
    step.end === null ? "running" : `${OUTCOMES[outcome] ?? "no outcome"}, ${duration(step.end - step.start)}`;
  const title = `attempt ${step.attempt}: ${rung(step.model, step.effort)}, ${ending}`;
  return h(
    "span.bar",
    { class: `level-${step.level} ${outcome ?? "open"}`, title, style: { left, width } },
    mark(step),
  );
}

function walk(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = event.target.closest("li")?.[side];
  if (!next) return;
  event.preventDefault();
  next.firstChild.focus();
}
