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
    return stat(label, "–", report && h("small", report.unestimated ? "a price is unknown" : "nothing to compare"));
  return stat(
    label,
    [dollars(Math.abs(top.saved_usd)), h("span", top.saved_usd < 0 ? " lost" : " saved")],
    meter(top.cost_usd / top.top_cost_usd, top.saved_usd < 0 && "is-failed"),
    h("small", `it would cost about ${dollars(top.top_cost_usd)}`),
  );
}

export function spendReport(report) {
  if (!report.calls)
    return h("div.card", empty("Nothing spent yet", "Costs appear here once a model has been called."));
  const { always_top: top, cut_short, unestimated } = report;
  const breakdowns = { model: report.by_model, agent: report.by_agent, outcome: report.by_outcome };
  return [
    top && comparison(top),
    cut_short > 0 && note(`no saving is counted for ${some(cut_short, "task")} that stopped below the top, unsolved.`),
    unestimated > 0 &&
      note(
        `there is no estimate for ${some(unestimated, "task")}: a price is unknown. Set it under \`[prices]\` in orchestrator.toml.`,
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
    h(
      "b",
      { class: one.saved_usd < 0 ? "is-failed" : "is-succeeded" },
      `${dollars(Math.abs(one.saved_usd))} ${one.saved_usd < 0 ? "lost" : "saved"}`,
    ),
  ];
  return card(
    "Against always using the top model",
    "An estimate: a task that passed lower down is priced as one call to the top of its ladder.",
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
