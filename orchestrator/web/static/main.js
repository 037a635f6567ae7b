// The frame around every page, and the choice of page.

import { link, saved, sweep, use } from "./api.js";
import { autoPage } from "./auto.js";
import { h, mount } from "./dom.js";
import { frontierPage } from "./frontier.js";
import { bars, icon } from "./icons.js";
import { empty, note, tabs } from "./parts.js";
import { actOncePerPress, isSettling } from "./presses.js";
import { here, href } from "./route.js";
import { routingPage } from "./routing.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { spendPage } from "./spend.js";
import { recall, remember } from "./storage.js";
import { act, tell, toasts } from "./toasts.js";

const PAGES = {
  runs: ["Runs", (run, tab) => (run ? runPage(run, tab) : runsPage())],
  spend: ["Spend", spendPage],
  frontier: ["Frontier", frontierPage],
  routing: ["Routing", routingPage],
  auto: ["AUTO", autoPage],
};

function app() {
  const [first, ...rest] = here().parts;
  const name = Object.hasOwn(PAGES, first) ? first : "runs";
  const project = saved ? null : use("project").data;
  const steering = project && !link.refused;
  const page = saved ? runPage(saved.run, rest[1]) : link.refused ? locked() : PAGES[name][1](...rest);
  if (!saved) document.title = [PAGES[name][0], project?.name, "Tier Orchestrator"].filter(Boolean).join(" · ");
  sweep();
  return [
    h("button.button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h(
      "header.top",
      h("a.brand", { href: "#/" }, bars(3), h("b", "Tier Orchestrator"), project && h("span", project.name)),
      steering &&
        tabs(
          "Pages",
          Object.entries(PAGES).map(([key, [label]]) => [label, href([key]), key === name]),
        ),
      h(
        "div.actions",
        steering && killSwitch(project),
        h("button.plain", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, icon("theme")),
      ),
    ),
    h(
      "main",
      { key: `${name}/${name === "runs" ? rest[0] : ""}`, tabindex: -1, mounted: () => scrollTo(0, 0) },
      link.lost &&
        note("the dashboard has stopped. Start it with `orchestrate ui`, and open the new address.", "failed"),
      steering && project.fault && note(project.fault, "failed"),
      steering && project.killed && note("the kill-switch is on: no soft failure is re-spawned.", "paused"),
      page,
    ),
    toasts(),
  ];
}

function locked() {
  const text = "Open the address that `orchestrate ui` printed. It has a new token each time that it starts.";
  return h("div.card", empty("This page needs its token", text));
}

function killSwitch({ killed }) {
  const done = ({ unreached }) => {
    if (unreached.length) tell(unreached.join(" "), "failed");
    else tell(killed ? "The kill-switch is lifted." : "The kill-switch is on. Calls in flight finish.");
  };
  const onclick = () => act("kill-switch", { on: !killed }, done);
  const title = "Hold every escalation, in runs in progress too";
  return h(
    "button.switch",
    {
      role: "switch",
      "aria-checked": !!killed,
      "aria-disabled": isSettling("kill-switch", killed),
      disabled: killed === undefined,
      title,
      onclick,
    },
    "Kill-switch",
    h("i"),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (dataset.theme = dark ? "light" : "dark"));
}

document.documentElement.dataset.theme = recall("theme") ?? "";
actOncePerPress();
mount(document.getElementById("app"), app);
