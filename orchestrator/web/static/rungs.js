// A model at its tier, and a task's way up its ladder.

import { h } from "./dom.js";
import { rung } from "./format.js";
import { bars, icon } from "./icons.js";

export const TIERS = ["light", "standard", "heavy"];
export const OUTCOMES = { success: "passed", soft: "soft failure", hard: "hard failure" };

const MARKS = { success: "check", soft: "cross", hard: "bang" };
const MOST_STEPS = 4;

export function chip(level, text, ...after) {
  return h("span.chip", { class: `level-${level}` }, bars(level), text && h("span", text), after);
}

export function mark(step) {
  if (step.batched) return icon("batched", "batched");
  if (step.end === null) return icon("running", "running");
  return icon(MARKS[step.outcome] ?? "hold", OUTCOMES[step.outcome] ?? "no outcome");
}

/** An arrow up for an escalation, and a level one for the same attempt made again. */
export function arrow(escalates = true) {
  return h("span.arrow", escalates ? icon("up", "escalates to") : icon("again", "then"));
}

/** The attempts as chips. Where their names need more than `room` letters, only the last is named. */
export function path(steps, room) {
  const hidden = Math.max(steps.length - MOST_STEPS, 0);
  const shown = steps.slice(hidden);
  const tight = shown.reduce((letters, step) => letters + step.model.length + 8, -8) > room;
  const link = (step, at) => {
    const name = step.model || "default model";
    const unnamed = tight && at < shown.length - 1;
    return [
      at > 0 && arrow(step.attempt > shown[at - 1].attempt),
      h("span.step", { title: rung(step.model, step.effort) }, chip(step.level, !unnamed && name, mark(step))),
    ];
  };
  return h("span.path", hidden > 0 && h("small", `+${hidden}`), shown.map(link));
}

/** A model, with the least confidence at which its reply stands if there is one. */
export function gated(model, confidence) {
  return Object.hasOwn(confidence, model) ? `${model} (≥ ${confidence[model]})` : model;
}

/** Models in order, of no known tier. */
export function ladder(models, confidence = {}) {
  return h(
    "span.path.wraps",
    models.map((model, at) => [at > 0 && arrow(), h("span.chip.level-0", h("span", gated(model, confidence)))]),
  );
}

export function legend() {
  const key = (sign, text) => h("li", sign, text);
  return h(
    "ul.legend",
    { "aria-label": "Legend" },
    TIERS.map((tier, at) => key(h("span", { class: `level-${at + 1}` }, bars(at + 1)), tier)),
    key(icon("up"), "escalation"),
    Object.entries(OUTCOMES).map(([outcome, text]) => key(icon(MARKS[outcome]), text)),
  );
}
