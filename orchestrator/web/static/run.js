// One run: its figures, what it asks of the user, and its tabs.

import { saved, use } from "./api.js";
import { cached, clock, escalated, isLive, unverified, useBoard } from "./board.js";
import { decisionList } from "./decisions.js";
import { h, redraw } from "./dom.js";
import { count, dollars, duration, moment, percent, some, total } from "./format.js";
import { graph } from "./graph.js";
import { icon } from "./icons.js";
import { matchCard } from "./matches.js";
import { notices } from "./notices.js";
import { badge, heading, loaded, meter, progress, stat, tabs, tally } from "./parts.js";
import { isSettling } from "./presses.js";
import { question } from "./question.js";
import { here, href } from "./route.js";
import { againstTop, pricesStamp, spendReport } from "./spend.js";
import { taskPanel } from "./task.js";
import { timeline } from "./timeline.js";
import { act, tell } from "./toasts.js";

const TABS = { timeline: "Timeline", graph: "Graph", spend: "Spend", decisions: "Decisions" };

const census = cached((rows) => [(row) => row.steps.length, escalated, unverified].map((is) => rows.filter(is).length));

let tick;

export function runPage(run, wanted) {
  return loaded(useBoard(run), (board) => {
    const { head, version } = board;
    const { task } = here().query;
    const spend = saved?.only ? null : use(`runs/${run}/spend`, { stamp: version + pricesStamp(), patience: 8 });
    const views = {
      timeline: () => timeline(board),
      graph: () => graph(board),
      spend: () => loaded(spend, (report) => spendReport(report, true)),
      decisions: () => decisionList(run, version),
    };
    const offered = { timeline: true, graph: !saved?.only, spend, decisions: head.judged };
    const tab = Object.hasOwn(TABS, wanted) && offered[wanted] ? wanted : "timeline";
    const link = ([name, label]) => offered[name] && [label, href(["runs", run, name]), name === tab];
    clearTimeout(tick);
    if (isLive(head)) tick = setTimeout(redraw, 250);
    return [
      heading(
        [head.name, badge(head.stopping && head.status === "running" ? "stopping" : head.status)],
        h("span.details", h("span.mono", run), h("span", moment(head.started)), h("span", duration(clock(head)))),
        stopButtons(head),
      ),
      notices(head),
      head.questions.map((asked) => question(head, ...asked)),
      head.counts.waiting > head.questions.length && allWaiting(head),
      figures(board, spend),
      Object.entries(head.matches).map(matchCard),
      tabs("Views of the run", Object.entries(TABS).map(link)),
      views[tab](),
      task && taskPanel(head, task, version),
    ];
  });
}

/** A run that only waits for a batch stops at once, which would leave no time to press Stop now. So it has both. */
function stopButtons({ run, status, stopping, batches }) {
  const offered = stopping ? [true] : batches.length ? [true, false] : [false];
  const settling = isSettling(`stop ${run}`, offered.join());
  if (saved || !["running", "detached"].includes(status)) return null;
  const button = (now) => {
    const done = () => tell(`The run stops ${now ? "now" : "once its attempts in flight have finished"}.${fate(now)}`);
    const onclick = () => act("stop", { run, now }, done);
    const title = now ? "End the attempts in flight" : "Pause the run once its attempts in flight have finished";
    const props = { class: now && "danger", "aria-disabled": settling, title, onclick };
    return h("button.button", props, icon("stop"), now ? "Stop now" : "Stop");
  };
  const fate = (now) => (batches.length ? ` Its batches ${now ? "are cancelled" : "go on at the provider"}.` : "");
  return offered.map(button);
}

function allWaiting({ run, counts }) {
  const link = h("a", { href: href(["runs", run, "timeline"], { show: "waiting" }) }, "See them all");
  return h("p.aside", `${count(counts.waiting)} tasks wait for an answer. `, link);
}

function figures({ head, rows }, spend) {
  const { counts, budget_usd, known_cost_usd, unpriced_calls } = head;
  const [begun, climbed, unconfirmed] = census(rows);
  const unchecked = unconfirmed && `${count(unconfirmed)} unverified`;
  const used = budget_usd ? known_cost_usd / budget_usd : 0;
  const budget = budget_usd == null ? "no budget" : `${percent(used)} of the ${dollars(budget_usd)} budget`;
  // `report` leaves out the sample of `match_top`, which climbs whatever its answers are.
  const rate = Object.values(head.matches).some(({ sampled }) => sampled) ? spend?.data?.escalation_rate : null;
  const unsampled = rate != null && `; ${percent(rate, 1)} outside the sample`;
  return h(
    "dl.stats",
    stat(
      "Tasks succeeded",
      [count(counts.succeeded ?? 0), h("span", ` of ${count(rows.length)}`)],
      progress(counts),
      h("small", [tally({ ...counts, succeeded: 0 }), unchecked].filter(Boolean).join("; ")),
    ),
    stat("Escalated", count(climbed), meter(climbed / begun), h("small", `of ${some(begun, "task")} begun`, unsampled)),
    stat(
      "Spent",
      total(head),
      budget_usd != null && meter(used, used >= 0.9 && "is-paused"),
      h(
        "small",
        saved?.only ? `on ${saved.only}` : budget,
        unpriced_calls > 0 && `; ${some(unpriced_calls, "call")} of unknown cost`,
        head.in_flight_usd > 0 && `; ${dollars(head.in_flight_usd)} more in calls in flight`,
        counts.batched > 0 && `; not counting ${some(counts.batched, "call")} with the provider`,
        spend?.data?.repriced_calls > 0 && `; ${total(spend.data)} with the prices set since`,
      ),
    ),
    spend && againstTop(spend.data, !["succeeded", "failed"].includes(head.status)),
  );
}
