// One task in a side panel: each attempt's route, cost, prompt, reply, findings and diff.

import { actionList } from "./actions.js";
import { use } from "./api.js";
import { costOf } from "./board.js";
import { decisionCard } from "./decisions.js";
import { h } from "./dom.js";
import { delivery } from "./evidence.js";
import { count, dollars, duration, rung, some, uncoloured } from "./format.js";
import { icon } from "./icons.js";
import { afterKillSwitch, retrying } from "./notices.js";
import { badge, empty, facts, loaded, note } from "./parts.js";
import { question } from "./question.js";
import { closePanel } from "./route.js";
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

export function taskPanel(head, name, version) {
  const resource = use(`runs/${head.run}/task?name=${encodeURIComponent(name)}`, { every: 150, stamp: version });
  const close = (event) => event.currentTarget.closest("dialog").close();
  return h(
    "dialog.panel",
    {
      key: name,
      "aria-label": `Task ${name}`,
      mounted: (dialog) => dialog.showModal(),
      onclose: closePanel,
      onmousedown: (event) => event.target === event.currentTarget && close(event),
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
      loaded(resource, (task) => body(head, { ...task, name })),
    ),
    toasts(),
  );
}

function body(head, task) {
  const { attempts, state } = task;
  const [mark, reason] = task.unverified ? ["info", `Unverified: ${task.unverified}`] : [state, uncoloured(task.reason)];
  return [
    task.item && h("div.item", facts({ Item: task.item })),
    attempts.length > 0 &&
      facts({
        Attempts: count(attempts.length),
        "Total cost": costOf({ ...task, steps: attempts }),
        "Of that, judging and calls with no reply": task.other_cost_usd > 0 && dollars(task.other_cost_usd),
        Verified: state === "succeeded" && (task.verified ? "yes" : "no"),
      }),
    reason && !task.question && h("p.note", { class: `is-${mark}` }, icon(mark), h("span", reason)),
    task.held && note(whyHeld(head, task)),
    state === "batched" && note("its call is in a batch at the provider. Its cost is counted once the reply is collected."),
    state === "sleeping" && note("it goes on by itself."),
    state === "waiting" && question(head, task.name, task.question, task.answers),
    state === "approved" && note("it has its answer, which the run has yet to pick up."),
    task.delivery && delivery(task.delivery),
    task.decision && decisionCard(head.run, task.name, task.decision, "AUTO's decision"),
    attempts.map((attempt, at) => [
      at > 0 && attempt.attempt > attempts[at - 1].attempt && escalation(attempts[at - 1], attempt),
      attemptCard(attempt, at === attempts.length - 1, state),
    ]),
    !attempts.length && state === "pending" && empty("Not started", "No model has been called for this task."),
  ];
}

function whyHeld(head, { held, held_by_kill_switch }) {
  if (held_by_kill_switch) return `the kill-switch kept it from escalating. ${afterKillSwitch(head)}`;
  return `it was not re-spawned, with this reason: ${held}. Then try again with ${retrying(head)}.`;
}

function escalation(from, to) {
  return h(
    "p.escalation",
    icon("up"),
    `Escalated from ${rung(from.model, from.effort)} to ${rung(to.model, to.effort)}`,
  );
}

function attemptCard(attempt, latest, state) {
  const going = ["running", "batched"].includes(state);
  const { outcome, level = 0, retries = [], checks = [] } = attempt;
  const open = latest && going ? badge(state) : badge("paused", attempt.unanswered ? "no reply" : "no outcome");
  return h(
    "section.attempt",
    { class: `level-${level}` },
    h(
      "header",
      h("h3", `Attempt ${attempt.attempt}`),
      chip(level, attempt.rule === "check_first" ? "checks only" : rung(attempt.model, attempt.effort)),
      outcome ? badge(OUTCOME_STATES[outcome], OUTCOMES[outcome]) : open,
    ),
    attempt.reason && h("p.reason", uncoloured(attempt.reason)),
    call(attempt, latest),
    retries.length > 0 &&
      fold(
        ["Transient errors", h("small", `${retries.length}, repeated without escalating`)],
        false,
        h("pre", retries.map(({ reason, wait }) => `${reason} (waited ${duration(wait)})`).join("\n")),
      ),
    checks.map((one) => check(one, going)),
  );
}

function call(made, open) {
  const { usage, unanswered, cut_short, seconds = 0, reply = "" } = made;
  const flying = unanswered && !cut_short;
  return [
    facts({
      Agent: made.agent,
      Tier: made.tier,
      Rule: h("code", made.rule),
      Cost: !flying && (cut_short && made.cost_usd == null ? "unknown; it may be billed" : dollars(made.cost_usd)),
      "Cost so far": flying && made.cost_usd != null && dollars(made.cost_usd),
      Time: !unanswered && duration(seconds),
      Tokens: usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
      "Served by": made.served_model !== made.model && made.served_model,
      Verdict: made.verdict,
      Confidence: made.confidence != null && String(+made.confidence.toPrecision(4)),
    }),
    text("Prompt", made.prompt, unanswered && !made.action_tally),
    made.action_tally &&
      fold(["Actions", h("small", made.action_tally)], open, made.actions?.length > 0 && actionList(made.actions, flying)),
    text("Feedback", uncoloured(made.feedback)),
    text("Reply", reply, open),
    made.findings !== reply.trim() && text("Findings", uncoloured(made.findings), true),
    text("Diff", made.diff, open, coloured),
  ];
}

function check(made, running) {
  const passed = made.verdict === "PASS";
  const ended = passed ? ["succeeded", "passed"] : ["exhausted", "did not pass"];
  const [state, verdict] = !made.unanswered ? ended : running ? ["running", "no reply yet"] : ["paused", "no reply"];
  const who = made.rule === "agree" ? "agree: a repeat" : made.agent;
  const name = made.rule ? `${who} on ${rung(made.model, made.effort)}` : made.check;
  const summary = ["Check", h("code", name), h("small.verdict", { class: `is-${state}` }, icon(state), verdict)];
  const tested = made.tested ? `: ${made.tested}` : "";
  const found = uncoloured(made.findings || made.reason) || `Passed in ${duration(made.seconds ?? 0)}${tested}.`;
  return fold(summary, state === "exhausted", made.rule ? h("div.checker", call(made, !passed)) : block(found));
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
