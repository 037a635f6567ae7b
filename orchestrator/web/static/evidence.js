// What a task in a worktree delivered, and what its tests showed. Names come from agents, so they are only ever text.

import { h } from "./dom.js";
import { count, some } from "./format.js";
import { facts } from "./parts.js";

const MOST_FILES = 200;

export function delivery({ evidence, labels, branch, commit, files }) {
  const changed = Object.entries(files ?? {});
  if (!evidence && !commit && !changed.length) return null;
  const file = ([path, kind]) => [h("code", path), h("small", kind)];
  return h(
    "section.attempt.delivery",
    h("header", h("h3", commit ? "Merged work" : "Work, not merged")),
    facts({
      Tests: evidence?.summary,
      Branch: branch && h("code", branch),
      Commit: commit && h("code", { title: commit }, commit.slice(0, 12)),
    }),
    evidence && tests(evidence, labels),
    changed.length > 0 &&
      names(`${some(changed.length, "file")} changed`, changed.slice(0, MOST_FILES).map(file), changed.length),
  );
}

/** The tests that did not simply pass, and anything that limited the comparison. */
function tests(evidence, labels) {
  const test = (name) => h("code", name);
  const group = ([kind, label]) =>
    evidence[kind].count > 0 && names(label, evidence[kind].names.map(test), evidence[kind].count);
  return [evidence.note && h("p.reason", evidence.note), Object.entries(labels).map(group)];
}

function names(label, items, total) {
  const more = total > items.length && h("li", h("small", `and ${count(total - items.length)} more`));
  return h(
    "div.names",
    h("h4", label),
    h(
      "ul",
      items.map((item) => h("li", item)),
      more,
    ),
  );
}
