// The small pieces that every page is made of.

import { link } from "./api.js";
import { h } from "./dom.js";
import { count, percent, sentence } from "./format.js";
import { icon } from "./icons.js";
import { amend, here } from "./route.js";

export const STATES = [
  "succeeded",
  "exhausted",
  "failed",
  "skipped",
  "waiting",
  "approved",
  "paused",
  "stopped",
  "sleeping",
  "batched",
  "running",
  "pending",
];

export function badge(state, text = state) {
  return h("span.badge", { class: `is-${state}` }, icon(state), text);
}

export function stateIcon(state) {
  return h("span.state", { class: `is-${state}`, title: state }, icon(state, state));
}

/** Such as `3 succeeded, 1 failed`. */
export function tally(counts) {
  const present = STATES.filter((state) => counts[state]);
  return present.map((state) => `${count(counts[state])} ${state}`).join(", ");
}

export function progress(counts) {
  const part = (state) => counts[state] > 0 && h("i", { class: `is-${state}`, style: { "flex-grow": counts[state] } });
  return h("span.progress", { "aria-hidden": true }, STATES.map(part));
}

export function meter(share, kind) {
  const width = percent(Math.min(share || 0, 1), 1);
  return h("span.meter", { class: kind, "aria-hidden": true }, h("i", { style: { width } }));
}

/** A line of a `ul.amounts`. */
export function amount(label, value, share, kind) {
  return h("li", h("span", label), h("b", value), meter(share, kind));
}

export function stat(label, value, ...below) {
  return h("div.stat", h("dt", label), h("dd", h("strong", value), below));
}

export function facts(pairs) {
  const fact = ([label, value]) => value && h("div", h("dt", label), h("dd", value));
  return h("dl.facts", Object.entries(pairs).map(fact));
}

/** One of our own messages, whose `backticks` mark commands. */
export function prose(text) {
  const pieces = sentence(text).split(/`([^`]+)`/);
  return pieces.map((piece, at) => (at % 2 ? h("code", piece) : piece));
}

export function note(text, state = "info") {
  return h("p.note", { class: `is-${state}` }, icon(state), h("span", prose(text)));
}

export function empty(title, text, command) {
  return h("div.empty", icon("stack"), h("h2", title), h("p", prose(text)), command && h("pre", command));
}

export function heading(title, text, ...actions) {
  return h("header.heading", h("div", h("h1", title), h("p", text)), h("div.actions", actions));
}

export function card(title, text, ...content) {
  return h("section.card", h("header", h("h2", title), text && h("p", text)), content);
}

/** `links` are `[label, href, current]`. */
export function tabs(label, links) {
  const tab = ([text, href, current]) => h("a", { href, "aria-current": current ? "page" : null }, text);
  return h("nav.tabs", { "aria-label": label }, links.filter(Boolean).map(tab));
}

/** Buttons of which one at most is pressed. `options` maps values to labels. */
export function choice(label, options, chosen, choose) {
  const option = ([value, text]) =>
    h("button", { type: "button", "aria-pressed": value === chosen, onclick: () => choose(value) }, text);
  return h("div.choice", { role: "group", "aria-label": label }, Object.entries(options).map(option));
}

/** A box whose text is the address's `find`. */
export function search(label) {
  const oninput = (event) => amend({ find: event.target.value });
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: here().query.find ?? "",
    oninput,
  });
}

/** A column whose title starts with `#` holds numbers. At phone width each row becomes a labelled list. */
export function table(titles, rows) {
  const columns = titles.map((title) => ({ label: title.replace(/^#/, ""), kind: title.startsWith("#") && "number" }));
  const cell = (content, at) =>
    h("td", { class: columns[at].kind, "data-label": columns[at].label }, h("div", content));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map(({ label, kind }) => h("th", { class: kind, scope: "col" }, label)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h("tr", row.map(cell))),
    ),
  );
}

/** A resource's view once it has come, or why it cannot. */
export function loaded({ data, error }, view) {
  if (data) return [error && !link.lost && note(error, "failed"), view(data)];
  return error ? h("div.card", empty("This cannot be shown", error)) : h("p.loading", { role: "status" }, "Loading…");
}

/** `view` of the start of a long list, and a button for more. */
export function paged(items, step, view) {
  const shown = Number(here().query.shown) || step;
  const onclick = () => amend({ shown: shown + step });
  const left = items.length - shown;
  return [
    view(items.slice(0, shown)),
    left > 0 && h("button.button.more", { onclick }, `Show more (${count(left)} left)`),
  ];
}
