// What a run says above its figures: why it stands still, how to go on, and what it waits for.

import { saved } from "./api.js";
import { h } from "./dom.js";
import { dollars, moment, sentence, some } from "./format.js";
import { icon } from "./icons.js";
import { note } from "./parts.js";

export function notices(head) {
  if (saved?.only) return [note(`this page holds \`${saved.only}\` alone, of all the run's tasks.`), brevity()];
  const ending = endingOf(head);
  return [ending && note(ending, head.status), head.notes.map((text) => note(text)), head.waits.map(wait), brevity()];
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
    failed: () => why && `the run failed${why}.`,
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

const WAITS = {
  quota: "Waiting for a usage limit, until",
  transient: "Waiting out an outage, next try at",
  batch: "Waiting for a batch, due by",
};

/** The reason is a provider's own text, so it is not read as prose. */
function wait({ kind, reason, until, tasks }) {
  const what = `${WAITS[kind] ?? "Waiting until"} ${moment(until, "medium")}.`;
  const said = ` ${some(tasks, "task")} will go on with no help. ${sentence(reason)}`;
  return h("p.note.wait.is-sleeping", { role: "status" }, icon("sleeping"), h("span", h("b", what), said));
}
