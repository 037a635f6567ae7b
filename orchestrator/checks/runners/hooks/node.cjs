// Node loads this into every process of a command. It brings in the hook for Jest or Vitest if the process is one.
"use strict";
const Module = require("module");

const records = process.env.ORCHESTRATOR_TEST_RECORDS;
if (records) {
  // The shim for `node` left PATH to start this process, which may be npm, whose scripts need it again.
  const shim = `${records}/node`;
  if (require("fs").existsSync(shim)) process.env.PATH = `${shim}:${process.env.PATH}`;
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    return request === "@jest/core" ? require("./jest.cjs")(loaded) : loaded;
  };
  if (/[/\\]vitest(\.mjs)?$/.test(process.argv[1] || "")) require("./vitest.cjs")();
}
