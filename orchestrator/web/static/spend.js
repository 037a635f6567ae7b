// Where the money went, for one run or for all of them.

import { use } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, percent, some, total } from "./format.js";
import { card, empty, heading, loaded, meter, note, prose, stat, table } from "./parts.js";
import { ladder } from "./rungs.js";

export function spendPage() {
  const runs = use("runs", { every: 2000 });
  const spend = runs.data ? use("spend", { stamp: runs.text }) : runs;
  return [
    heading("Spend", "Where the money of every run went, and whether escalation paid."),
    loaded(spend, (report) => [report.calls > 0 && figures(report), spendReport(report)]),
  ];
}

function figures(report) {
  const { rejected, escalation_rate: rate } = report;
  return h(
    "dl.stats",
    stat("Spent", total(report), h("small", `on ${some(report.calls, "call")} in ${some(report.runs, "run")}`)),
    againstTop(report),
    rate != null && stat("Escalated", percent(rate), meter(rate), h("small", "of the tasks")),
    stat("On rejected work", total(rejected), h("small", `in ${some(rejected.calls, "attempt")}`)),
  );
}

export function againstTop(report) {
  const label = "Against the top model";
  const top = report?.always_top;
  if (!top)
    return stat(label, "–", report && h("small", report.unestimated ? "a cost is unknown" : "nothing to compare"));
  return stat(
    label,
    balance(top),
    meter(top.cost_usd / top.top_cost_usd, top.verdict === "loss" && "is-failed"),
    h("small", `it would cost about ${dollars(top.top_cost_usd)}`),
    h("small", `95% interval: ${interval(top)}`),
  );
}

function balance({ verdict, saved_usd }) {
  if (verdict === "unclear") return "Too close to call";
  return [dollars(Math.abs(saved_usd)), h("span", verdict === "loss" ? " lost" : " saved")];
}

/** How much less or more was spent than the top model would have cost. */
function interval({ verdict, saved_low_usd, saved_high_usd }) {
  const [low, high] = [saved_low_usd, saved_high_usd].map((end) => dollars(Math.abs(end)));
  const words = { saving: `${low} to ${high} less`, loss: `${high} to ${low} more` };
  return words[verdict] ?? `${low} more to ${high} less`;
}

export function spendReport(report) {
  if (!report.calls)
    return h("div.card", empty("Nothing spent yet", "Costs appear here once a model has been called."));
  const { always_top: top, cut_short, unestimated } = report;
  const breakdowns = { model: report.by_model, agent: report.by_agent, outcome: report.by_outcome };
  return [
    top && comparison(top),
    top?.judging_usd > 0 && note(`AUTO's decision service adds ${dollars(top.judging_usd)}, which the top alone would not.`),
    cut_short > 0 && note(`no saving is counted for ${some(cut_short, "task")} that stopped below the top, unsolved.`),
    unestimated > 0 &&
      note(
        `there is no estimate for ${some(unestimated, "task")}: a cost is unknown. Set the price of each model on the ladder under \`[prices]\` in orchestrator.toml.`,
      ),
    h(
      "div.columns",
      Object.entries(breakdowns).map(([name, totals]) => breakdown(name, totals, report.known_cost_usd)),
    ),
  ];
}

function comparison(top) {
  const most = Math.max(top.cost_usd, top.top_cost_usd);
  const row = (one) => [
    [h("b", one.agent), one.change && h("small", prose(`To end the loss, ${one.change}.`))],
    ladder(one.ladder),
    count(one.tasks),
    percent(one.escalation_rate),
    dollars(one.cost_usd),
    dollars(one.top_cost_usd),
    [
      h("b", { class: { saving: "is-succeeded", loss: "is-failed" }[one.verdict] }, balance(one)),
      h("small", interval(one)),
    ],
  ];
  return card(
    "Against always using the top model",
    "An estimate: each task is priced as a first attempt on the top of its ladder. Balances have 95% intervals.",
    h(
      "ul.amounts",
      amount("Starting cheap, as run", dollars(top.cost_usd), top.cost_usd / most),
      amount("Always the top model", `about ${dollars(top.top_cost_usd)}`, top.top_cost_usd / most, "level-3"),
    ),
    table(["Agent", "Ladder", "#Tasks", "#Escalated", "#Spent", "#Top alone", "#Balance"], top.ladders.map(row)),
  );
}

function breakdown(title, totals, whole) {
  const item = ([name, one]) =>
    amount([name || "default model", h("small", some(one.calls, "call"))], total(one), one.known_cost_usd / whole);
  return card(`By ${title}`, null, h("ul.amounts", Object.entries(totals).map(item)));
}

function amount(label, value, share, kind) {
  return h("li", h("span", label), h("b", value), meter(share, kind));
}
