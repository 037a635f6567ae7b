// AUTO's settings: the service and its test, the keys that are present, the preset's wording, the family's slots.

import { h, redraw } from "./dom.js";
import { changes, discard, edit, isUnsaved } from "./draft.js";
import { dollars, duration } from "./format.js";
import { badge, card, note, table } from "./parts.js";
import { chip } from "./rungs.js";
import { act, tell } from "./toasts.js";

const SOURCES = { settings: "the project's setting", family: "the family's start", catalog: "the catalog's default" };

// The last connection test.
let test = null;

export function settings(status, efforts) {
  const now = { ...status.settings, ...changes(status.settings) };
  return h(
    "div.columns.wide",
    h("div.pile", form(status, now, efforts), connection(status, now), keys(status)),
    h("div.pile", slots(status), wording(status.presets[now.preset] ?? status.presets[status.settings.preset])),
  );
}

function form(status, now, efforts) {
  const change = (name, value) => {
    edit(status.settings, name, value);
    redraw();
  };
  const field = (label, control) => h("label.field", h("span", label), control);
  const select = (name, options) =>
    h(
      "select",
      { onchange: (event) => change(name, event.target.value) },
      options.map(([value, text = value]) => h("option", { value, selected: value === now[name] }, text)),
    );
  const input = (name, props, read = (text) => text) =>
    h("input", {
      value: now[name] ?? "",
      ...props,
      oninput: ({ target }) => change(name, target.value.trim() ? read(target.value.trim()) : null),
    });
  const done = () => {
    discard();
    tell("Saved to orchestrator.toml.");
  };
  const onsubmit = (event) => {
    event.preventDefault();
    // Saving chooses the service and accepts the endpoint that the form shows, typed or not.
    const shown = { service: now.service, ...(custom && { endpoint: now.endpoint }) };
    act("auto", { changes: { ...changes(status.settings), ...shown } }, done);
  };
  const custom = now.service === "custom";
  const usual = status.services[now.service];
  return card(
    "Service",
    "These are the keys of [auto] in orchestrator.toml.",
    h(
      "form.fields",
      { onsubmit },
      field(
        "Service",
        select(
          "service",
          Object.keys(status.services).map((name) => [name]),
        ),
      ),
      field(
        "Decision model",
        input("model", { key: now.service, placeholder: custom ? "" : usual.default_model, required: custom }),
      ),
      custom &&
        field(
          "Endpoint",
          input("endpoint", { type: "url", required: true, placeholder: "https://example.com/v1/systemone" }),
        ),
      field(
        "Preset",
        select(
          "preset",
          Object.values(status.presets).map((preset) => [preset.id, preset.label]),
        ),
      ),
      field("Main model", input("main_model", { placeholder: status.settings.main_model ? "" : status.main_model })),
      field(
        "Effort cap",
        select(
          "effort_cap",
          efforts.map((effort) => [effort]),
        ),
      ),
      field("Time-out, in seconds", input("timeout", { type: "number", min: 0, step: "any" }, Number)),
      custom &&
        (status.unaccepted || now.endpoint !== status.settings.endpoint) &&
        now.endpoint &&
        h("small", "Saving accepts ", h("code", now.endpoint), ", which AUTO then sends your tasks' text."),
      h("div.inline", h("button.button.primary", "Save"), isUnsaved(status.settings) && h("small", "Not saved yet")),
    ),
  );
}

/** It tests the service that the form shows, and a result stands only while the form still shows that one. */
function connection(status, now) {
  const usual = status.services[now.service];
  const endpoint = now.service === "custom" ? now.endpoint : usual.endpoint;
  const model = now.model ?? usual.default_model;
  const target = JSON.stringify([now.service, endpoint, now.model, now.timeout]);
  const onclick = async () => {
    const mine = (test = { target, asking: true });
    redraw();
    const result = await act("auto/test", { changes: changes(status.settings) }, (answer) => answer);
    if (test === mine) test = result && { target, ...result };
    redraw();
  };
  const outcome = () => {
    if (test.asking) return note("Asking…", "running");
    if (!test.ok) return note(`${test.reason}.`, "failed");
    const answered = `${test.model} answered in ${duration(test.seconds)}; cost ${dollars(test.cost_usd)}.`;
    return note(`Connected: ${answered}${isUnsaved(status.settings) ? " These settings are not saved yet." : ""}`, "succeeded");
  };
  const where = endpoint ? [model ? h("code", model) : "the model", " at ", h("code", endpoint)] : "the endpoint above";
  return card(
    "Connection",
    ["Sends a fixed sample, and nothing of yours, to ", where, "."],
    h(
      "div.padded",
      h("button.button", { onclick }, "Test the connection"),
      h("div", { role: "status" }, test?.target === target && outcome()),
    ),
  );
}

function keys({ services }) {
  const row = ([name, { key, key_present }]) => [
    h("b", name),
    h("code", key),
    key_present ? badge("succeeded", "present") : badge("skipped", "not set"),
  ];
  const text = "Read from the dashboard's environment, and never stored or shown.";
  return card("Keys", text, table(["Service", "Variable", "#Key"], Object.entries(services).map(row)));
}

function slots({ slots, families, family, main_model }) {
  if (!family) return card("Slots", `The main model ${main_model} is in no family.`);
  const names = Object.keys(slots);
  const row = ([name, { model, start, unusable, starts_on }]) => [
    [h("b", name), starts_on !== name && h("small", `starts on ${starts_on}`)],
    [chip(names.indexOf(starts_on) + 1, model), unusable && h("small.is-failed", `Unusable: ${unusable}`)],
    start ? [start.effort, h("small", SOURCES[start.source])] : "not automatic",
  ];
  const text = `The family ${families[family].label}, which the main model ${main_model} belongs to.`;
  return card("Slots", text, table(["Slot", "Model", "Effort starts at"], Object.entries(slots).map(row)));
}

function wording(preset) {
  const criterion = ([label, text]) => [h("dt", label.replace("_", " ")), h("dd", text)];
  const question = (name) =>
    h(
      "details",
      { open: name === "depth" },
      h("summary", `The ${name} question`),
      h(
        "div.wording",
        h("p", preset[name].instructions),
        h("dl", Object.entries(preset[name].criteria).map(criterion)),
      ),
    );
  const lines = preset.execution && h("dl", Object.entries(preset.execution).map(criterion));
  return card(
    `Wording: ${preset.label}`,
    `${preset.summary} Source: ${preset.source}`,
    ["capability", "depth"].map(question),
    lines && h("details", h("summary", "The Execution line"), h("div.wording", lines)),
  );
}
