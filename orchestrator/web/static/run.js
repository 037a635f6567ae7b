// One run: its figures, what it asks of the user, and its tabs.

import { saved, use } from "./api.js";
import { cached, clock, escalated, isLive, unverified, useBoard } from "./board.js";
import { decisionList } from "./decisions.js";
import { h, redraw } from "./dom.js";
import { count, dollars, duration, moment, percent, sentence, some, total } from "./format.js";
import { graph } from "./graph.js";
import { icon } from "./icons.js";
import { badge, heading, loaded, meter, note, progress, stat, tabs, tally } from "./parts.js";
import { question } from "./question.js";
import { here, href } from "./route.js";
import { againstTop, spendReport } from "./spend.js";
import { taskPanel } from "./task.js";
import { timeline } from "./timeline.js";
import { act, tell } from "./toasts.js";

const TABS = { timeline: "Timeline", graph: "Graph", spend: "Spend", decisions: "Decisions" };

const census = cached((rows) => [(row) => row.steps.length, escalated, unverified].map((is) => rows.filter(is).length));

// The run that has been asked to stop.
let stopping = null;
let tick;

export function runPage(run, wanted) {
  const tab = Object.hasOwn(TABS, wanted) ? wanted : "timeline";
  return loaded(useBoard(run), (board) => {
    const { head, version } = board;
    const { task } = here().query;
    const spend = use(`runs/${run}/spend`, { stamp: version, patience: 8 });
    const views = {
      timeline: () => timeline(board),
      graph: () => graph(board),
      spend: () => loaded(spend, spendReport),
      decisions: () => decisionList(run, version),
    };
    const link = ([name, label]) =>
      (name !== "decisions" || head.judged) && [label, href(["runs", run, name]), name === tab];
    clearTimeout(tick);
    if (isLive(head)) tick = setTimeout(redraw, 250);
    else if (head.status !== "detached") stopping = null;
    return [
      heading(
        [head.name, badge(head.status)],
        h("span.details", h("span.mono", run), h("span", moment(head.started)), h("span", duration(clock(head)))),
        stopButton(head),
      ),
      notes(head),
      head.waits.map(wait),
      head.questions.map((asked) => question(run, ...asked)),
      head.counts.waiting > head.questions.length && allWaiting(head),
      figures(board, spend),
      tabs("Views of the run", Object.entries(TABS).map(link)),
      views[tab](),
      task && taskPanel(run, task, version),
    ];
  });
}

function stopButton({ run, status }) {
  if (saved || !["running", "detached"].includes(status)) return null;
  const now = stopping === run;
  const done = () => {
    stopping = run;
    tell(now ? "The run stops now." : "The run stops once its attempts in flight have finished.");
  };
  // The second half of a double click must not turn a stop into an abort.
  const onclick = (event) => event.detail > 1 || act("stop", { run, now }, done);
  const title = now ? "End the attempts in flight" : "Pause the run once its attempts in flight have finished";
  return h("button.button", { class: now && "danger", title, onclick }, icon("stop"), now ? "Stop now" : "Stop");
}

function notes({ run, status, reason, notes, counts }) {
  const resume = `\`orchestrate resume ${run}\``;
  const why = reason ? `: ${reason.replace(/\.$/, "")}` : "";
  const answered = counts.approved ? ` ${some(counts.approved, "answer")} will be picked up.` : "";
  const endings = {
    paused: `the run is paused${why}. Go on with ${resume}.${answered}`,
    interrupted: `the run's process ended before the run did. Go on with ${resume}.${answered}`,
    detached: `the run may be going on in Temporal, with no client to record it here. Attach with ${resume}.`,
    failed: reason && `the run failed${why}.`,
  };
  return [endings[status] && note(endings[status], status), notes.map((text) => note(text))];
}

/** The reason is a provider's own text, so it is not read as prose. */
function wait({ kind, reason, until, tasks }) {
  const at = new Date(1000 * until).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const what = kind === "quota" ? `Waiting for a usage limit, until ${at}` : `Waiting out an outage, next try at ${at}`;
  const said = ` ${some(tasks, "task")} will go on with no help. ${sentence(reason)}`;
  return h("p.note.wait.is-paused", { role: "status" }, icon("paused"), h("span", h("b", `${what}.`), said));
}

function allWaiting({ run, counts }) {
  const link = h("a", { href: href(["runs", run, "timeline"], { show: "waiting" }) }, "See them all");
  return h("p.aside", `${count(counts.waiting)} tasks wait for an answer. `, link);
}

function figures({ head, rows }, spend) {
  const { counts, budget_usd, known_cost_usd, unpriced_calls } = head;
  const [begun, climbed, unconfirmed] = census(rows);
  const unchecked = unconfirmed && `${count(unconfirmed)} unverified`;
  const used = budget_usd ? known_cost_usd / budget_usd : 0;
  const budget = budget_usd == null ? "no budget" : `${percent(used)} of the ${dollars(budget_usd)} budget`;
  return h(
    "dl.stats",
    stat(
      "Tasks succeeded",
      [count(counts.succeeded ?? 0), h("span", ` of ${count(rows.length)}`)],
      progress(counts),
      h("small", [tally({ ...counts, succeeded: 0 }), unchecked].filter(Boolean).join("; ")),
    ),
    stat("Escalated", count(climbed), meter(climbed / begun), h("small", `of ${some(begun, "task")} begun`)),
    stat(
      "Spent",
      total(head),
      budget_usd != null && meter(used, used >= 0.9 && "is-paused"),
      h(
        "small",
        budget,
        unpriced_calls > 0 && `; ${some(unpriced_calls, "call")} of unknown cost`,
        head.in_flight_usd > 0 && `; ${dollars(head.in_flight_usd)} more in calls in flight`,
      ),
    ),
    againstTop(spend.data),
  );
}
