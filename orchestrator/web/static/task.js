// One task in a side panel: each attempt's route, cost, prompt, reply, findings and diff.

import { actionList } from "./actions.js";
import { use } from "./api.js";
import { costOf } from "./board.js";
import { decisionCard } from "./decisions.js";
import { h } from "./dom.js";
import { delivery } from "./evidence.js";
import { count, dollars, duration, rung, some } from "./format.js";
import { icon } from "./icons.js";
import { badge, empty, facts, loaded, note } from "./parts.js";
import { question } from "./question.js";
import { amend } from "./route.js";
import { OUTCOMES, chip } from "./rungs.js";
import { toasts } from "./toasts.js";

const OUTCOME_STATES = { success: "succeeded", soft: "exhausted", hard: "failed" };
const DIFF_LINES = [
  [/^(diff |index |--- |\+\+\+ )/, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];
// A browser takes seconds to lay out megabytes of text.
const MOST_TEXT = 200_000;

export function taskPanel(run, name, version) {
  const resource = use(`runs/${run}/task?name=${encodeURIComponent(name)}`, { every: 150, stamp: version });
  const close = (event) => event.currentTarget.closest("dialog").close();
  return h(
    "dialog.panel",
    {
      key: name,
      "aria-label": `Task ${name}`,
      mounted: (dialog) => dialog.showModal(),
      onclose: () => amend({ task: null }),
      onpointerdown: (event) => event.target === event.currentTarget && close(event),
    },
    h(
      "header",
      h("h2", name),
      resource.data && badge(resource.data.state),
      h("button.plain", { onclick: close, "aria-label": "Close" }, icon("cross")),
    ),
    h(
      "div.body",
      { tabindex: 0, autofocus: true },
      loaded(resource, (task) => body(run, task)),
    ),
    toasts(),
  );
}

function body(run, task) {
  const { attempts, state } = task;
  const [mark, reason] = task.unverified ? ["info", `Unverified: ${task.unverified}`] : [state, task.reason];
  return [
    attempts.length > 0 &&
      facts({
        Attempts: count(attempts.length),
        "Total cost": costOf({ ...task, steps: attempts }),
        Verified: state === "succeeded" && (task.verified ? "yes" : "no"),
      }),
    reason && !task.question && h("p.note", { class: `is-${mark}` }, icon(mark), h("span", reason)),
    state === "waiting" && question(run, task.name, task.question, task.answers),
    state === "approved" && note("it has its answer, which the run has yet to pick up."),
    delivery(task),
    task.decision && decisionCard(run, task.name, task.decision, "AUTO's decision"),
    attempts.map((attempt, at) => [
      at > 0 && attempt.attempt > attempts[at - 1].attempt && escalation(attempts[at - 1], attempt),
      attemptCard(attempt, at === attempts.length - 1, state === "running"),
    ]),
    !attempts.length && state === "pending" && empty("Not started", "No model has been called for this task."),
  ];
}

function escalation(from, to) {
  return h(
    "p.escalation",
    icon("up"),
    `Escalated from ${rung(from.model, from.effort)} to ${rung(to.model, to.effort)}`,
  );
}

function attemptCard(attempt, latest, running) {
  const { outcome } = attempt;
  const open = latest && running ? badge("running") : badge("paused", attempt.in_flight ? "no reply" : "no outcome");
  return h(
    "section.attempt",
    { class: `level-${attempt.level}` },
    h(
      "header",
      h("h3", `Attempt ${attempt.attempt}`),
      chip(attempt.level, attempt.rule === "check_first" ? "checks only" : rung(attempt.model, attempt.effort)),
      outcome ? badge(OUTCOME_STATES[outcome], OUTCOMES[outcome]) : open,
    ),
    attempt.reason && h("p.reason", attempt.reason),
    call(attempt, latest),
    attempt.retries.length > 0 &&
      fold(
        ["Transient errors", h("small", `${attempt.retries.length}, repeated without escalating`)],
        false,
        h("pre", attempt.retries.map(({ reason, wait }) => `${reason} (waited ${duration(wait)})`).join("\n")),
      ),
    attempt.checks.map((one) => check(one, running)),
  );
}

function call(made, open) {
  const { usage, in_flight } = made;
  return [
    facts({
      Agent: made.agent,
      Tier: made.tier,
      Rule: h("code", made.rule),
      Cost: !in_flight && dollars(made.cost_usd),
      "Cost so far": in_flight && made.cost_usd != null && dollars(made.cost_usd),
      Time: !in_flight && duration(made.seconds),
      Tokens: usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
      "Served by": made.served_model !== made.model && made.served_model,
      Verdict: made.verdict,
      Confidence: made.confidence != null && String(+made.confidence.toPrecision(4)),
    }),
    text("Prompt", made.prompt, in_flight && !made.actions),
    made.actions && fold(["Actions", h("small", made.action_tally)], open, actionList(made.actions, in_flight)),
    text("Feedback", made.feedback),
    text("Reply", made.reply, open),
    made.findings !== made.reply.trim() && text("Findings", made.findings, true),
    text("Diff", made.work?.diff, open, coloured),
  ];
}

function check(made, running) {
  const state = made.in_flight ? (running ? "running" : "paused") : made.passed ? "succeeded" : "exhausted";
  const verdict = made.in_flight ? "no reply yet" : made.passed ? "passed" : "did not pass";
  const who = made.rule === "agree" ? "agree: a repeat" : made.agent;
  const name = made.rule ? `${who} on ${rung(made.model, made.effort)}` : made.check;
  const summary = ["Check", h("code", name), h("small.verdict", { class: `is-${state}` }, icon(state), verdict)];
  const tested = made.evidence?.summary ? `: ${made.evidence.summary}` : "";
  const found = made.findings || made.reason || `Passed in ${duration(made.seconds)}${tested}.`;
  return fold(summary, state === "exhausted", made.rule ? h("div.checker", call(made, !made.passed)) : block(found));
}

function text(title, content, open, show) {
  if (!content?.trim()) return null;
  return fold([title, h("small", some(content.trim().split("\n").length, "line"))], open, block(content, show));
}

function block(content, show = (kept) => kept) {
  const cut = content.length - MOST_TEXT;
  return [
    h("pre", { tabindex: 0 }, show(content.slice(0, MOST_TEXT).replace(/^\n+/, "").trimEnd())),
    cut > 0 && note(`${count(cut)} more characters are left out. \`orchestrate show --full\` prints them all.`),
  ];
}

/** `open` is how it starts. After that it is the reader's to open and close. */
function fold(summary, open, content) {
  return h("details", { mounted: (details) => (details.open = open) }, h("summary", summary), content);
}

function coloured(diff) {
  return diff
    .split("\n")
    .map((line) => h("span.diff", { class: DIFF_LINES.find(([start]) => start.test(line))?.[1] }, `${line}\n`));
}
