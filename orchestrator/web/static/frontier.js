// What `tune` finds: the ladders worth having in a table of outcomes, and each agent's best start in the journal.

import { use } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count, dollars, percent, sentence, some } from "./format.js";
import { badge, card, empty, heading, loaded, note, prose, stat, table } from "./parts.js";
import { TIERS, chip, gated, ladder } from "./rungs.js";
import { act, tell } from "./toasts.js";

const PERFECT = "assume a perfect check: one that rejects all wrong work and accepts all right work.";

export function frontierPage() {
  return [
    heading("Frontier", "The most that each amount of money passes, and the ladder or start that gets it."),
    loaded(use("frontier", { stamp: "once" }), ({ table, has_verdicts, agents }) => [
      table && !has_verdicts && note(`the table's figures ${PERFECT}`),
      table && fromTable(table),
      agents.length > 0 && note(`the figures from this project's runs ${PERFECT}`),
      agents.filter((one) => !isThin(one)).map(advice),
      thin(agents.filter(isThin)),
      !table && !agents.length && none(),
    ]),
  ];
}

function isThin({ verdict, drop }) {
  return verdict === "thin" && !drop;
}

function none() {
  const text = "No task has finished on a ladder at a known cost. Try a sample on every rung, and show its table here.";
  const commands = "orchestrate run workflow.yaml --explore 50 --out outcomes.csv\norchestrate ui --table outcomes.csv";
  return h("div.card", empty("Nothing to learn from yet", text, commands));
}

function fromTable(tuning) {
  const { best_single: single, held_out: held, frontier } = tuning;
  const name = (score) => score.ladder.map((model) => gated(model, score.confidence)).join(" → ");
  const chosen = (score) => name(score) === name(tuning);
  const between = ({ low, high }, show) => `${show(low)} to ${show(high)}`;
  const rate = (share) => percent(share, 1);
  const point = (score, at) => ({
    label: name(score),
    tag: at >= 0 && String(at + 1),
    best: chosen(score),
    cost: score.cost_usd,
    rate: score.pass_rate,
    title: `${name(score)}: ${rate(score.pass_rate)} for ${dollars(score.cost_usd)}`,
  });
  const points = [
    ...frontier.map(point),
    ...(frontier.some((score) => name(score) === name(single)) ? [] : [{ ...point(single), aside: true, label: `${name(single)} alone` }]),
  ];
  const row = (score, at) => [
    h(
      "span.inline",
      h("b", String(at + 1)),
      ladder(score.ladder, score.confidence),
      chosen(score) && badge("succeeded", "recommended"),
    ),
    dollars(score.cost_usd),
    rate(score.pass_rate),
    [rate(score.held_out.value), h("small", between(score.held_out, rate))],
    applyButton(name(score), "frontier/point", { point: at }),
  ];
  return [
    h(
      "dl.stats",
      stat("Recommended", ladder(tuning.ladder, tuning.confidence), h("small", `chosen in ${percent(held.agreement)} of the folds`)),
      stat(
        "Passes, cross-validated",
        rate(held.pass_rate.value),
        h("small", `95% interval ${between(held.pass_rate, rate)}`),
      ),
      stat(
        "Costs, cross-validated",
        dollars(held.cost_usd.value),
        h("small", `95% interval ${between(held.cost_usd, dollars)}`),
      ),
      stat("Best single model", rate(single.pass_rate), h("small", `${name(single)}, for ${dollars(single.cost_usd)}`)),
    ),
    card(
      "From the table",
      `Each point is a ladder that no cheaper one matches on these ${some(tuning.tasks, "task")}.`,
      chart("table", points, "the cost of all the tasks", 320),
      table(["Ladder", "#Cost", "#Passes", "#Cross-validated", "#"], frontier.map(row)),
    ),
  ];
}

function applyButton(what, path, body) {
  const done = ({ changes, edits }) => {
    const written = changes.map(({ key, new: value }) => `\`${key} = ${JSON.stringify(value)}\``).join(", ");
    const outcome = written ? `Wrote ${written}.` : edits.length ? "Nothing was written." : "That is in use already.";
    tell([outcome, ...edits.map(sentence)].join(" "), edits.length ? "paused" : "succeeded");
  };
  return h("button.button", { "aria-label": `Apply ${what}`, onclick: () => act(path, body, done) }, "Apply");
}

function thin(agents) {
  const row = ({ agent, starts, current, tasks }) => [
    h("b", agent),
    chip(TIERS.indexOf(starts[current].tier) + 1, starts[current].model),
    count(tasks),
    percent(starts[current].pass_rate, 1),
    dollars(starts[current].cost_usd),
  ];
  const text = "These agents keep their starts. `orchestrate run FILE --explore 50` tries 50 tasks on every rung.";
  const rows = table(["Agent", "Starts on", "#Tasks", "#Ends passing", "#Cost a task"], agents.map(row));
  return agents.length > 0 && card("Too little evidence", prose(text), rows);
}

function advice({ agent, starts, current, best, verdict, saving_usd, evidence, tasks, edit, tier, drop }, number) {
  const name = (at) => starts[at].tier ?? starts[at].model;
  const verdicts = {
    change: `Start at ${name(best)}, not ${name(current)}, and save about ${dollars(saving_usd?.value)} a task.`,
    keep: `Keep starting at ${name(current)}.`,
    thin: `There is too little evidence to move it from ${name(current)}.`,
  };
  const source =
    evidence === "trials"
      ? `Measured: ${some(tasks, "task")} tried on every rung.`
      : `Estimated from ${some(tasks, "task")}: higher rungs saw only the hard ones.`;
  const how = verdict === "change" && !tier && `In the workflow, ${edit}.`;
  const dropping =
    drop &&
    `Drop ${drop.model}, which passed ${count(drop.passed)} of the ${count(drop.seen)} that it saw, and save about ${dollars(drop.saving_usd.value)} a task. In the workflow, ${drop.edit}.`;
  const apply = verdict === "change" && tier && applyButton(`${tier} to ${agent}`, "frontier/start", { agent, tier });
  const points = starts
    .map((start, at) => ({
      cost: start.cost_usd,
      rate: start.pass_rate,
      title: start.model,
      label: name(at),
      best: at === best,
    }))
    .filter((point) => point.cost != null);
  const row = (start, at) => [
    h("span.inline", chip(TIERS.indexOf(start.tier) + 1, start.model), at === current && h("small", "now")),
    `${count(start.passed)} of ${count(start.seen)}`,
    percent(start.pass_rate, 1),
    dollars(start.cost_usd),
  ];
  const rows = table(["Start", "#Passed there", "#Ends passing", "#Cost a task"], starts.map(row));
  const plot = points.length > 1 && chart(`agent-${number}`, points, "the cost of a task", 200);
  const text = prose([verdicts[verdict], how, dropping, source].filter(Boolean).join(" "));
  return card(agent, text, apply && h("div.padded", apply), h("div.beside", rows, plot));
}
