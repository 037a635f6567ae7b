// Records what Jest's `runCLI` returns. Adding a reporter or `--json` would replace the project's own settings.
"use strict";
const { recorded, brief } = require("./record.cjs");

module.exports = (core) => {
  const runCLI = (argv, projects) => {
    if (argv.listTests || argv.showConfig || argv.clearCache) return core.runCLI(argv, projects);
    // Tests after the first failure are run too, since they would otherwise look lost.
    return recorded("Jest", () => core.runCLI({ ...argv, bail: 0 }, projects), read);
  };
  return new Proxy(core, { get: (target, key) => (key === "runCLI" ? runCLI : target[key]) });
};

function read({ results }) {
  const cases = [];
  for (const file of results.testResults) {
    const project = file.displayName ? [`[${file.displayName.name || file.displayName}]`] : [];
    if (file.testExecError) cases.push(["failed", file.testFilePath, project.join(), brief(file.failureMessage)]);
    for (const test of file.testResults) {
      const outcome = test.status === "failed" || (test.status === "passed" && !test.failing) ? test.status : "skipped";
      const name = [...project, ...test.ancestorTitles, test.title].join(" > ");
      cases.push([outcome, file.testFilePath, name, outcome === "failed" ? brief(test.failureMessages[0]) : ""]);
    }
  }
  return { cases, complete: !results.wasInterrupted };
}
