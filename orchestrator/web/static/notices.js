// What a run says above its figures: why it stands still, how to go on, and what it waits for.

import { saved, use } from "./api.js";
import { batchNote } from "./batches.js";
import { h } from "./dom.js";
import { count, dollars, moment, sentence, some } from "./format.js";
import { icon } from "./icons.js";
import { note, prose } from "./parts.js";

export function notices(head) {
  if (saved?.only) return [note(`this page holds \`${saved.only}\` alone, of all the run's tasks.`), brevity()];
  const ending = endingOf(head);
  return [
    head.pauses.map(pause),
    ending && note(ending, head.status),
    head.held > 0 && note(`the kill-switch kept ${some(head.held, "task")} from escalating. ${afterKillSwitch(head)}`),
    head.limit != null && trial(head),
    head.notes.map((text) => note(text)),
    head.waits.map(wait),
    batchNote(head),
    brevity(),
  ];
}

export function retrying(head) {
  return resumeWith(head, "--retry-failed", "retry_failed");
}

export function afterKillSwitch(head) {
  const isLifted = !saved && use("project").data?.killed === false;
  return `${isLifted ? "The project's switch is off now, so" : "Lift it, and then"} try again with ${retrying(head)}.`;
}

function resumeWith({ run, from_python }, flag, keyword) {
  return from_python ? `\`resume(${keyword}=True)\` in the program that started the run` : `\`orchestrate resume ${run} ${flag}\``;
}

function trial(head) {
  const rest = resumeWith(head, "--no-limit", "no_limit");
  return note(`this run takes no more than the first ${count(head.limit)} of a batch's items. Do the rest with ${rest}.`);
}

function brevity() {
  return saved?.brief && note("prompts, replies and diffs are left out of this page.");
}

function endingOf(head) {
  const why = head.reason ? `: ${head.reason.replace(/\.$/, "")}` : "";
  const told = head.stopping ? " It has been told to stop." : "";
  const endings = {
    paused: () => `the run is paused${why}. ${goingOn(head)}`,
    interrupted: () => `the run's process ended before the run did. ${goingOn(head)}`,
    detached: () =>
      `the run may be going on in Temporal, with no client to record it here.${told} Attach with \`orchestrate resume ${head.run}\`.`,
    failed: () => `the run failed${why}.${head.held ? "" : ` Once the cause is mended, try again with ${retrying(head)}.`}`,
  };
  return endings[head.status]?.();
}

function goingOn({ resuming: { first, command, budget_usd }, counts, from_python }) {
  const budget = budget_usd ? `, with a total budget such as ${dollars(budget_usd)}` : "";
  const sentences = [
    ...first,
    counts.waiting > 0 && "A task that waits for you stays paused until it has your answer.",
    from_python ? `Go on with \`resume\` in the program that started it${budget}.` : `Go on with \`${command}\`.`,
    !from_python && budget && "That figure is the run's new total, and may be any larger one.",
    counts.approved > 0 && `${some(counts.approved, "answer")} will be picked up.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

const PAUSES = {
  quota: ["The account's credit or quota is used up.", "Until there is more, the run will pause again."],
  transient: ["The provider kept failing.", "`--wait` outlasts any outage."],
  login: ["The account was refused.", "Mend that first, or the run will pause again."],
};

/** The reason is a provider's own text, so it is not read as prose. */
function pause({ kind, reason, resets_at }) {
  const limit = () => [`A usage limit was reached. It resets at ${moment(resets_at)}.`, "`--wait` sleeps until then."];
  const [what, advice] = kind === "quota" && resets_at ? limit() : PAUSES[kind];
  return h("p.note.cause.is-paused", icon("paused"), h("span", h("b", what), " ", prose(advice), h("small", reason)));
}

const WAITS = {
  quota: "Waiting for a usage limit, until",
  transient: "Waiting out an outage, next try at",
};

/** The reason is a provider's own text, so it is not read as prose. */
function wait({ kind, reason, until, tasks }) {
  const what = `${WAITS[kind] ?? "Waiting until"} ${moment(until, "medium")}.`;
  const said = ` ${some(tasks, "task")} will go on with no help. ${sentence(reason)}`;
  return h("p.note.wait.is-sleeping", { role: "status" }, icon("sleeping"), h("span", h("b", what), said));
}
