// Writing a run's record, in the form that records.py reads.
"use strict";
const { writeFileSync, appendFileSync, existsSync } = require("fs");

const RECORDS = "ORCHESTRATOR_TEST_RECORDS";
const encode = JSON.stringify;
const wellFormed = (value) => (typeof value === "string" ? Buffer.from(value).toString() : value);

// Calls `run`, and records the `{ cases, complete }` that `read` makes of its result.
exports.recorded = async (runner, run, read) => {
  const folder = process.env[RECORDS];
  if (!folder || !existsSync(folder)) return run();
  const file = `${folder}/${process.pid}-${process.hrtime.bigint()}.jsonl`;
  writeFileSync(file, `${encode(runner)}\n`);
  // With the variable gone, a runner that a test starts records nothing.
  delete process.env[RECORDS];
  const result = await run().finally(() => (process.env[RECORDS] = folder));
  try {
    const { cases, complete } = read(result);
    appendFileSync(file, cases.map((one) => `${encode(one.map(wellFormed))}\n`).join("") + `${complete}\n`);
  } catch {
    // An empty record counts as unreadable, which leaves the exit code to decide.
    writeFileSync(file, "");
  }
  return result;
};

// An error's text, with only the first frame of its stack that is in the project.
exports.brief = (text) => {
  const lines = String(text).replace(/\x1b\[[0-9;]*m/g, "").split("\n");
  const isFrame = (line) => /^\s+at /.test(line);
  const frame = lines.find((line) => isFrame(line) && !/node_modules|node:|<anonymous>\)?$/.test(line));
  return [...lines.filter((line) => line.trim() && !isFrame(line)).slice(0, 40), frame || ""].join("\n");
};
