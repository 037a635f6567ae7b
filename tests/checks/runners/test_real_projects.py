"""Each runner on a published project, whose code is then given a bug in a second copy."""

import shutil
from pathlib import Path

import pytest

from tests.support.programs import TOOLS, tool
from tests.support.runners import outcomes, run

PROJECTS = {
    "pytest": (
        *("toolz", "python -m pytest --doctest-modules toolz/itertoolz.py toolz/tests/test_itertoolz.py"),
        *("toolz/itertoolz.py", "return sum(1 for i in seq)", "return 0"),
        "toolz/tests/test_itertoolz.py::test_count",
    ),
    "jest": (
        *("gensync", "jest --transform '{}' --env node"),
        *("index.js", '"GENSYNC_EXPECTED_START"', '"OTHER"'),
        "test/index.test.js::gensync(function* () {}) > yield unexpected object",
    ),
    "vitest": (
        *("zod", "vitest run src/v3/tests/number src/v3/tests/array"),
        *("v3/types.js", "!Number.isFinite(input.data)", "true"),
        "src/v3/tests/number.test.ts::passing validations",
    ),
    "go": (
        *("uuid", "go test ./..."),
        *("hash.go", "data, 5)", "data, 4)"),
        "github.com/google/uuid::TestSHA1",
    ),
    "cargo": (
        *("strsim", "cargo test"),
        *("src/lib.rs", "count += 1", "count += 2"),
        "tests/lib.rs::hamming_works",
    ),
}


@pytest.mark.parametrize("runner", PROJECTS)
async def test_a_bug_changes_outcomes_and_no_ids(runner):
    project, line, file, right, wrong, catches = PROJECTS[runner]
    for copy in ("before", "after"):
        shutil.copytree(tool(f"test-projects/{project}", "test-projects"), copy)
    Path("node_modules").symlink_to(TOOLS / "js-runners/node_modules")
    source = Path("after", file)
    source.write_text(source.read_text().replace(right, wrong))
    before, after = [await run(line, runner, cwd=copy) for copy in ("before", "after")]
    assert before.complete and after.complete
    assert outcomes(before).keys() == outcomes(after).keys() and len(before.tests) > 10
    assert (outcomes(before)[catches], outcomes(after)[catches]) == ("passed", "failed")
    assert after.tests[catches].message and Path("after", after.tests[catches].file).is_file()
