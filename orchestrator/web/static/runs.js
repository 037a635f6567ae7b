// The list of runs.

import { use } from "./api.js";
import { h } from "./dom.js";
import { dollars, moment } from "./format.js";
import { badge, empty, heading, loaded, paged, progress, table, tally } from "./parts.js";
import { href } from "./route.js";

export function runsPage() {
  return [
    heading("Runs", "Every run in this project's journal, newest first."),
    loaded(use("runs", { every: 400 }), (runs) => (runs.length ? paged(runs, 50, list) : none())),
  ];
}

function list(runs) {
  const row = (run) => [
    [h("a.cover", { href: href(["runs", run.run]) }, run.name), h("small.mono", run.run)],
    badge(run.status),
    [progress(run.counts), h("small", tally(run.counts))],
    moment(run.started),
    dollars(run.cost_usd),
  ];
  return h("div.card.runs", table(["Run", "Status", "Tasks", "Started", "#Cost"], runs.map(row)));
}

function none() {
  const text = "Start a workflow in this project, and it appears here as it runs.";
  return h("div.card", empty("No runs yet", text, "orchestrate run workflow.yaml"));
}
