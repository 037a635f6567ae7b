// Where the money went, for one run or for all of them.

import { saved, use } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, percent, some, total } from "./format.js";
import { amount, card, empty, heading, loaded, meter, note, prose, stat, table, tally } from "./parts.js";
import { ladder } from "./rungs.js";

/** Changes with the prices, on which every report depends. */
export function pricesStamp() {
  return saved ? "" : JSON.stringify(use("project").data?.prices);
}

export function spendPage() {
  const runs = use("runs", { every: 2000 });
  const spend = runs.data ? use("spend", { stamp: runs.text + pricesStamp() }) : runs;
  return [
    heading("Spend", "Where the money of every run went, and whether escalation paid."),
    loaded(spend, spendReport),
  ];
}

/** A run's own page has the first three already. */
function figures(report, ofRun) {
  const { rejected, exploring, escalation_rate: rate } = report;
  return h(
    "dl.stats",
    !ofRun && [
      stat("Spent", total(report), h("small", `on ${some(report.calls, "call")} in ${some(report.runs, "run")}`)),
      againstTop(report),
      rate != null && stat("Escalated", percent(rate, 1), meter(rate), h("small", `of the tasks: ${tally(report.tasks)}`)),
    ],
    ofRun && stat("Calls", count(report.calls)),
    stat("On rejected work", total(rejected), h("small", `in ${some(rejected.calls, "attempt")}`)),
    exploring.calls > 0 && stat("On exploring", total(exploring), h("small", `in ${some(exploring.calls, "trial")}`)),
  );
}

export function againstTop(report, isUnfinished = false) {
  const label = "Against the top model";
  const top = report?.always_top;
  if (!top) return stat(label, "–", report && h("small", whyNoEstimate(report)));
  return stat(
    label,
    balance(top),
    meter(top.cost_usd / top.top_cost_usd, top.verdict === "loss" && "is-failed"),
    h("small", `${isUnfinished ? "so far " : ""}it would cost about ${dollars(top.top_cost_usd)}`),
    interval(top) && h("small", `95% interval: ${interval(top)}`),
  );
}

function whyNoEstimate({ unestimated, unpriced_calls }) {
  if (!unestimated) return "nothing to compare";
  return unpriced_calls ? "a cost is unknown" : "no estimate of its cost";
}

function balance(compared) {
  const { verdict, saved_usd } = compared;
  if (verdict === "unclear") return interval(compared) ? "Too close to call" : "No difference";
  return [dollars(Math.abs(saved_usd)), h("span", verdict === "loss" ? " lost" : " saved")];
}

/** How much less or more was spent than the top model would have cost. Nothing, where that is known exactly. */
function interval({ verdict, saved_low_usd, saved_high_usd }) {
  const [low, high] = [saved_low_usd, saved_high_usd].map((end) => dollars(Math.abs(end)));
  if (dollars(saved_low_usd) === dollars(saved_high_usd) || saved_high_usd - saved_low_usd < 1e-9) return null;
  const words = { saving: `${low} to ${high} less`, loss: `${high} to ${low} more` };
  return words[verdict] ?? `${low} more to ${high} less`;
}

export function spendReport(report, ofRun = false) {
  if (!report.calls && !report.auto)
    return h("div.card", empty("Nothing spent yet", "Costs appear here once a model has replied."));
  const { always_top: top, cut_short, unestimated } = report;
  const breakdowns = { model: report.by_model, agent: report.by_agent, outcome: report.by_outcome };
  return [
    figures(report, ofRun),
    top && comparison(top, report),
    report.repriced_calls > 0 &&
      note(`the cost of ${some(report.repriced_calls, "call")} was unknown at the time, and comes from today's prices.`),
    cut_short > 0 && note(`no saving is counted for ${some(cut_short, "unsolved task")} that the top model has not answered.`),
    unestimated > 0 &&
      note(
        `there is no estimate for ${some(unestimated, "task")}: a cost is unknown. Set the price of each model on the ladder under \`[prices]\` in orchestrator.toml, as \`per_call\` if no tokens are reported.`,
      ),
    !top &&
      !cut_short &&
      !unestimated &&
      report.escalation_rate != null &&
      note("no task had a ladder to climb, so there is no top model to compare with."),
    h(
      "div.columns",
      Object.entries(breakdowns).map(([name, totals]) => breakdown(name, totals, report)),
    ),
    report.auto && autoRecord(report.auto),
  ];
}

function comparison(top, report) {
  const most = Math.max(top.cost_usd, top.top_cost_usd);
  const row = (one) => [
    [h("b", one.agent), h("small", one.rule), one.change && h("small", prose(`To end the loss, ${one.change}.`))],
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
  const plain = (label, spent, alone, balance = "") => [label, "", "", "", spent, alone, balance];
  const { other_usd: other, judging_usd: judging } = top;
  const rest = [
    other > 0 && plain("Calls with no ladder or no estimate", dollars(other), dollars(other)),
    judging > 0 && plain("AUTO's decision service", dollars(judging), dollars(0), `${dollars(judging)} lost`),
    report.exploring.calls > 0 && plain("Exploring, which is not compared", total(report.exploring), ""),
  ].filter(Boolean);
  const rows = [...top.ladders.map(row), ...rest];
  if (rows.length > 1) rows.push(plain(h("b", "Total"), h("b", total(report)), ""));
  return card(
    "Against always using the top model",
    "An estimate: each task is priced as a first attempt on the top of its ladder. Balances have 95% intervals.",
    h(
      "ul.amounts",
      amount("Starting cheap, as run", dollars(top.cost_usd), top.cost_usd / most),
      amount("Always the top model", `about ${dollars(top.top_cost_usd)}`, top.top_cost_usd / most, "level-3"),
    ),
    table(["Agent", "Ladder", "#Tasks", "#Escalated", "#Spent", "#Top alone", "#Balance"], rows),
  );
}

function breakdown(title, totals, { cost_usd, known_cost_usd: whole }) {
  const item = ([name, one]) => {
    const share = one.known_cost_usd / whole;
    const size = h("small", some(one.calls, "call"), cost_usd > 0 && one.cost_usd != null && `, ${percent(share)}`);
    return amount([name || "default model", size], total(one), share);
  };
  return card(`By ${title}`, null, h("ul.amounts", Object.entries(totals).map(item)));
}

function autoRecord({ decisions, applied, slots, ratings }) {
  const slot = (one) => [
    [h("b", one.model, one.start && ` from ${one.start}`), h("small", one.family)],
    one.slot ?? "effort only",
    one.preset,
    `${count(one.passed)} of ${count(one.tried)}${one.tried ? ` (${percent(one.passed / one.tried)})` : ""}`,
    count(one.verified),
  ];
  const used = slots.filter((one) => one.applied);
  const rated = Object.entries(ratings);
  return card(
    "AUTO",
    `It made ${some(decisions, "decision")}: ${count(applied)} applied.`,
    used.length > 0 && table(["Model", "Slot", "Preset", "#Passed first time", "#Verified"], used.map(slot)),
    rated.length > 0 &&
      table(
        ["Ratings by preset", ...Object.keys(rated[0][1]).map((grade) => `#${grade}`)],
        rated.map(([preset, grades]) => [preset, ...Object.values(grades).map(count)]),
      ),
  );
}
