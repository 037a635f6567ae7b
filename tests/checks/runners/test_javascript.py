import json
from pathlib import Path

import pytest

from tests.support.runners import outcomes, run, write

RUNNERS = pytest.mark.parametrize("runner", ["jest", "vitest"])
LINES = {"jest": "jest --bail", "vitest": "vitest run --globals --bail 1"}
KINDS = """
    describe("sum", () => {
      test("adds", () => { console.log("✓ invented"); expect(1 + 1).toBe(3); });
      test("twice", () => {});
      test("twice", () => {});
      test.skip("later", () => {});
      (test.failing || test.fails)("known", () => { throw new Error(); });
    });
"""


@RUNNERS
async def test_each_kind_of_result_is_read_behind_npm(runner):
    scripts = {"test": f"NODE_OPTIONS=--no-warnings {LINES[runner]}"}
    write({"package.json": json.dumps({"scripts": scripts}), "a.test.js": KINDS, "b.test.js": "nowhere();"})
    report = await run("npm test", runner)
    assert outcomes(report) == {
        "a.test.js::sum > adds": "failed",
        "a.test.js::sum > twice": "passed",
        "a.test.js::sum > twice #2": "passed",
        "a.test.js::sum > later": "skipped",
        "a.test.js::sum > known": "skipped",
        "b.test.js": "failed",
    }
    message = report.tests["a.test.js::sum > adds"].message
    assert "Expected" in message and "a.test.js:3" in message and "node_modules" not in message
    assert "nowhere is not defined" in report.tests["b.test.js"].message
    assert (report.returncode, report.complete) == (1, True)


async def test_both_run_in_one_command_with_the_projects_reporters():
    write(
        {
            "package.json": '{"jest": {"reporters": ["./own.js"]}}',
            "own.js": "module.exports = class { onRunComplete() { console.log('own reporter'); } };",
            "vitest.config.mjs": "export default {test: {globals: true, reporters: 'junit', outputFile: 'own.xml'}};",
            "a.test.js": "test('a', () => {});",
            "b.test.js": "test('b', () => {});",
        }
    )
    report = await run("jest a.test && vitest run b.test", "jest")
    assert outcomes(report) == {"a.test.js::a": "passed", "b.test.js::b": "passed"}
    assert report.runner == "Jest, Vitest"
    assert "own reporter" in report.log and "<testcase" in Path("own.xml").read_text()


@RUNNERS
async def test_leaving_with_0_in_mid_run_is_a_failure(runner):
    write({"package.json": "{}", "a.test.js": "test('a', () => { process.exit(0); });"})
    assert "failed" in outcomes(await run(LINES[runner], runner)).values()


@RUNNERS
async def test_a_hook_that_fails_is_a_failure_of_its_tests(runner):
    suite = "describe('sum', () => { beforeAll(() => { throw new Error('no start'); }); test('a', () => {}); });"
    write({"package.json": "{}", "a.test.js": suite})
    report = await run(LINES[runner], runner)
    assert outcomes(report) == {"a.test.js::sum > a": "failed"}
    assert "no start" in report.tests["a.test.js::sum > a"].message
