// The AUTO page: the mode, and under it the decisions or the settings.

import { use } from "./api.js";
import { decisionList } from "./decisions.js";
import { h } from "./dom.js";
import { isUnsaved } from "./draft.js";
import { moment } from "./format.js";
import { choice, empty, heading, loaded, note, tabs } from "./parts.js";
import { amend, here, href } from "./route.js";
import { settings } from "./settings.js";
import { act, tell } from "./toasts.js";

const MODES = { manual: "MANUAL", auto: "AUTO" };

export function autoPage(tab) {
  const resource = use("auto");
  const setMode = (mode) => {
    const first = mode === "auto" && beforeAuto(resource.data.status);
    if (!first) return act("auto", { changes: { mode } }, () => tell(`The mode is ${MODES[mode]}.`));
    tell(first, "paused");
    location.assign(href(["auto", "settings"]));
  };
  const modes = resource.data && choice("Mode", MODES, resource.data.status.mode, setMode);
  return [
    heading("AUTO", "A decision service reads each task before it starts, and picks its model and effort.", modes),
    loaded(resource, ({ status, efforts }) => [
      caution(status),
      tabs("AUTO", [
        ["Decisions", href(["auto"]), tab !== "settings"],
        ["Settings", href(["auto", "settings"]), tab === "settings"],
      ]),
      tab === "settings"
        ? settings(status, efforts)
        : loaded(use("auto/runs", { every: 2000 }), (runs) => latest(runs, status)),
    ]),
  ];
}

/** AUTO sends tasks to the saved service, so that must be one that the user chose and sees. */
function beforeAuto({ settings, service_chosen }) {
  if (isUnsaved(settings)) return "Save the settings first: AUTO uses the saved ones, and not what is typed.";
  return !service_chosen && "Choose the service that is to read your tasks, and save it first.";
}

function caution({ mode, locked, unaccepted, services, settings }) {
  const { key, key_present } = services[settings.service];
  if (locked) return note(`${locked}.`, "paused");
  if (unaccepted) return note(`${unaccepted}.`, "paused");
  const keyless = `\`${key}\` is not set here. A run without it gives every task its ordinary route.`;
  return mode === "auto" && !key_present && note(keyless, "exhausted");
}

function latest(runs, { mode }) {
  if (!runs.length) {
    const next = mode === "auto" ? "Start a run" : "MANUAL calls no service. Switch to AUTO and start a run";
    return h(
      "div.card",
      empty("No decisions yet", `${next}, or try one task:`, 'orchestrate auto preview "Rename this function"'),
    );
  }
  const chosen = runs.find((one) => one.run === here().query.run) ?? runs[0];
  const option = (one) =>
    h("option", { key: one.run, value: one.run, selected: one === chosen }, `${one.name}, ${moment(one.started)}`);
  return [
    h(
      "label.inline",
      "Run",
      h("select", { onchange: (event) => amend({ run: event.target.value }) }, runs.map(option)),
    ),
    decisionList(chosen.run, chosen.status === "running" ? undefined : chosen.updated),
  ];
}
