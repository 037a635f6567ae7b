// A line for each task, with a bar for each attempt. Only the lines near the screen are in the document.

import { cached, clock, costOf } from "./board.js";
import { h, measure } from "./dom.js";
import { filters, listed } from "./filters.js";
import { dollars, duration, percent, rung, some, ticks, uncoloured } from "./format.js";
import { choice, empty, stateIcon } from "./parts.js";
import { amend, amended, here } from "./route.js";
import { OUTCOMES, legend, mark, path } from "./rungs.js";

const SPARE_LINES = 8;
// With more lines than this, a bar on the run's clock is too thin to read.
const MOST_ON_CLOCK = 100;
const CLOCKS = { run: "Run's clock", task: "From task start" };

const hasItems = cached((rows) => rows.some((row) => row.item));
const longest = cached((rows, aligned, now) => {
  const reach = ({ steps }) => (steps.length ? (steps.at(-1).end ?? now) - (aligned ? steps[0].start : 0) : 0);
  return rows.reduce((most, row) => Math.max(most, reach(row)), 0.001);
});

export function timeline(board) {
  const { query } = here();
  const rows = listed(board.rows, query.show, query.node, query.find, query.sort);
  const from = query.from ?? (board.rows.length > MOST_ON_CLOCK ? "task" : "run");
  return h(
    "section.card.timeline",
    { class: hasItems(board.rows) && "of-items" },
    h(
      "div.toolbar",
      filters(board.rows, query),
      choice("Measure time from", CLOCKS, from, (value) => amend({ from: value })),
    ),
    rows.length
      ? lines(rows, clock(board.head), from === "task", hasItems(board.rows))
      : empty("No task fits", "Change the filter to see others."),
    replaced(board, rows),
    h("footer", legend(), h("small", some(rows.length, "task"))),
  );
}

/** What the rows leave out of the run's cost, where they are all listed. */
function replaced({ head, rows }, shown) {
  const text = "Earlier work that has since been redone or removed";
  const isDue = head.replaced_cost_usd > 0 && shown.length === rows.length;
  return isDue && h("p.replaced", h("span", text), h("span.cost", dollars(head.replaced_cost_usd)));
}

function lines(rows, now, aligned, ofItems) {
  const height = innerWidth > 860 ? 52 : ofItems ? 118 : 100;
  const above = -measure("lines").top;
  const first = Math.max(Math.floor(above / height) - SPARE_LINES, 0);
  const visible = rows.slice(first, Math.max(Math.ceil((above + innerHeight) / height), 0) + SPARE_LINES);
  const origin = (row) => (aligned ? row.steps[0].start : 0);
  const span = longest(rows, aligned, now);
  const unit = span > 7200 ? 3600 : span > 180 ? 60 : 1;
  const marks = ticks(0, (0.95 * span) / unit, innerWidth > 1100 && !ofItems ? 7 : 4).map((tick) => tick * unit);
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
  const detail = [state, repeats, uncoloured(row.reason)].filter(Boolean).join(" · ");
  return h(
    "a.line",
    { href: amended({ task: row.name }) },
    h(
      "span.who",
      stateIcon(row.state),
      h("span", title(row), h("small", { title: detail }, detail)),
    ),
    h("span.way", path(row.steps, 32)),
    h("span.track", { "aria-hidden": true }, track),
    h("span.cost", costOf(row)),
  );
}

/** Where room is short, a batch's name gives way to its item's number and text. */
function title({ name, item }) {
  const [, stem, index] = name.match(/^(.*?)(\[\d+\])?$/s);
  return h(
    "span.name",
    h("b", { title: name }, h("span", stem), index),
    item && h("span.item", { title: item }, item),
  );
}

function bar(step, left, width) {
  const outcome = step.end === null ? "running" : step.outcome;
  const going = step.batched ? "batched" : "running";
  const ending = step.end === null ? going : `${OUTCOMES[outcome] ?? "no outcome"}, ${duration(step.end - step.start)}`;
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
