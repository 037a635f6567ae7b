// The list of runs.

import { use } from "./api.js";
import { h } from "./dom.js";
import { atLeast, moment, total } from "./format.js";
import { badge, empty, heading, loaded, paged, progress, table, tally } from "./parts.js";
import { href } from "./route.js";

export function runsPage() {
  return [
    heading("Runs", "Every run in this project's journal, newest first."),
    loaded(use("runs", { every: 400 }), (runs) => (runs.length ? paged(runs, 50, list) : none())),
  ];
}

const WAITS = { batch: "waits for a batch", quota: "waits for a usage limit", transient: "waits out an outage" };

function list(runs) {
  const waits = use("waits").data ?? {};
  const row = (run) => [
    [h("a.cover", { href: href(["runs", run.run]) }, run.name), h("small.mono", run.run)],
    standing(run, waits[run.run] ?? []),
    [progress(counts(run)), h("small", tally(counts(run)))],
    moment(run.started),
    cost(run),
  ];
  return h("div.card.runs", table(["Run", "Status", "Tasks", "Started", "#Cost"], runs.map(row)));
}

function standing({ status, stopping, waiting }, kinds) {
  const asks = waiting > 0 && badge("waiting", "waits for you");
  const wait = (kind) =>
    badge(kind === "batch" ? "batched" : "sleeping", status === "running" ? (WAITS[kind] ?? "sleeping") : "has a batch to collect");
  return h("span.inline", badge(stopping && status === "running" ? "stopping" : status), asks, kinds.map(wait));
}

function counts({ counts, waiting }) {
  return { ...counts, waiting, paused: Math.max((counts.paused ?? 0) - waiting, 0) };
}

/** A run that no process is recording may have made calls since. */
function cost(run) {
  const unrecorded = ["interrupted", "detached"].includes(run.status);
  return unrecorded ? atLeast(run.known_cost_usd || run.cost_usd) : total(run);
}

function none() {
  const text = "Start a workflow in this project, and it appears here as it runs.";
  return h("div.card", empty("No runs yet", text, "orchestrate run workflow.yaml"));
}
