// AUTO's decisions: what was chosen, how sure the service was, whether it was applied, and the user's rating.

import { saved, use } from "./api.js";
import { h } from "./dom.js";
import { dollars, duration, percent, rung, sentence } from "./format.js";
import { icon } from "./icons.js";
import { badge, choice, empty, loaded, meter, paged } from "./parts.js";
import { href } from "./route.js";
import { act, tell } from "./toasts.js";

const GRADES = { right: "Right", "too-high": "Too high", "too-low": "Too low", unsure: "Unsure" };
const MISSING = "not provided";

export function decisionList(run, stamp) {
  const one = ([task, decision]) =>
    decisionCard(run, task, decision, h("a", { href: href(["runs", run, "decisions"], { task }) }, task));
  return loaded(use(`runs/${run}/decisions`, { every: 400, stamp }), (decisions) => {
    if (!decisions.length) return h("div.card", empty("No decisions", "AUTO has judged no task of this run."));
    return [
      h(
        "p.aside",
        "Certainty and the distribution are the service's confidence in its answer, not a success rate. Applied means only that the request carried the chosen model and effort.",
      ),
      paged(decisions, 30, (shown) => h("div.columns.wide", shown.map(one))),
    ];
  });
}

export function decisionCard(run, task, decision, title) {
  const { routed, applied, rungs, rule, reason, choices } = decision;
  const sent =
    rule && !applied && `${routed ? "Sent instead" : "Its ordinary route"}: ${rung(decision.model, decision.effort)}.`;
  const asked = [
    decision.decision_model,
    decision.preset,
    decision.family,
    dollars(decision.cost_usd),
    duration(decision.seconds),
  ];
  return h(
    "section.card.decision",
    { key: task },
    h(
      "header",
      h("h3", title),
      routed && h("span.chip.level-0", h("span", rung(rungs[0].model, rungs[0].effort))),
      applied
        ? badge("succeeded", "applied")
        : badge(routed ? "pending" : "skipped", routed ? "not applied" : "not routed"),
    ),
    (reason || sent) && h("p.reason", reason && `${sentence(reason).replace(/\.$/, "")}. `, sent),
    h("div.answers", Object.entries(choices).map(answer)),
    h(
      "footer",
      decision.service && h("small", asked.filter(Boolean).join(" · ")),
      applied && rating(run, task, decision.rating),
    ),
  );
}

function answer([question, { choice: chosen, certainty, implied_certainty: implied, distribution }]) {
  const sure =
    certainty == null ? `${MISSING}${implied == null ? "" : `; implied ${percent(implied)}`}` : percent(certainty);
  const share = ([label, value]) =>
    h(
      "li",
      { class: label === chosen && "chosen" },
      h("span", label.replace("_", " "), label === chosen && icon("check", "chosen")),
      value == null ? h("small", MISSING) : [meter(value), h("b", percent(value))],
    );
  return h(
    "div",
    h("h4", question, h("small", `certainty ${sure}`)),
    h("ul.shares", Object.entries(distribution).map(share)),
  );
}

function rating(run, task, given) {
  if (saved) return given && h("small", `Rated: ${GRADES[given]}`);
  const rate = (grade) =>
    act("rate", { run, task, grade }, () =>
      tell(grade ? `Rated ${task}: ${GRADES[grade].toLowerCase()}.` : `Withdrew the rating of ${task}.`),
    );
  return h(
    "div.inline",
    h("small", "Your rating"),
    choice(`Rate the decision for ${task}`, GRADES, given, rate),
    given && h("button.button", { onclick: () => rate(null) }, "Withdraw"),
  );
}
