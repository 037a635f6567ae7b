// Records Vitest's state once its run is over. Adding a reporter would replace the project's own.
"use strict";
const { readdirSync, realpathSync } = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const { recorded, brief } = require("./record.cjs");

module.exports = () => {
  const runMain = Module.runMain;
  Module.runMain = (...args) => {
    // A version that is laid out in another way is run as it is.
    wrapStart().catch(() => {}).then(() => runMain(...args));
  };
};

// The class is exported only from a chunk of the bundle, under a name that changes.
async function wrapStart() {
  const dist = path.join(path.dirname(realpathSync(process.argv[1])), "dist");
  const folder = path.join(dist, readdirSync(dist).includes("vendor") ? "vendor" : "chunks");
  const chunk = readdirSync(folder).find((name) => /^cli-api\..*js$/.test(name));
  const exported = Object.values(await import(pathToFileURL(path.join(folder, chunk))));
  const { prototype } = exported.find((value) => value?.name === "Vitest");
  const start = prototype.start;
  prototype.start = function (...args) {
    // Tests after the first failure are run too, since they would otherwise look lost.
    for (const { config } of [this, ...this.projects]) config.bail = 0;
    return recorded("Vitest", () => start.apply(this, args), () => read(this.state));
  };
}

function read(state) {
  const cases = [];
  let complete = true;
  const visit = (task, file, names, inherited) => {
    const status = task.result?.state;
    // The error of a suite's hook goes to its tests, so that no id is there only while the hook fails.
    const error = (status === "fail" && task.result.errors?.[0]) || inherited;
    const add = (outcome) => cases.push([outcome, file, names.join(" > "), error ? describe(error) : ""]);
    if (task.tasks) {
      if (error && !task.tasks.length) add("failed");
      for (const inner of task.tasks) visit(inner, file, [...names, inner.name], error);
    } else if (status === "fail" || error) add("failed");
    else if (status === "pass") add(task.fails ? "skipped" : "passed");
    else if ([task.mode, status].some((word) => word === "skip" || word === "todo")) add("skipped");
    else complete = false;
  };
  for (const file of state.getFiles()) visit(file, file.filepath, file.projectName ? [`[${file.projectName}]`] : []);
  const [unhandled] = state.getUnhandledErrors();
  if (unhandled && process.exitCode) cases.push(["failed", null, "Vitest", describe(unhandled)]);
  return { cases, complete };
}

function describe(error) {
  const frames = (error.stack || "").split("\n").filter((line) => /^\s+at /.test(line));
  return brief([`${error.name}: ${error.message}`, error.diff || "", ...frames].join("\n"));
}
