"""`orchestrate do` with each runner as its check."""

import json

import pytest

from tests.support.programs import orchestrate
from tests.support.repositories import repository
from tests.support.runners import CRATE, MODULE, variables
from tests.support.scripted_agent import ScriptedAgent

JAVASCRIPT = {
    "package.json": "{}",
    "calc.js": "exports.sum = (a, b) => a - b;\n",
    "calc.test.js": "const { sum } = require('./calc.js');\ntest('zero', () => expect(sum(0, 0)).toBe(0));\n"
    "test('total', () => expect(sum(3, 2)).toBe(5));\n",
}
# Each has its check, its files, and the edit that skips the test `total`.
PROJECTS = {
    "pytest": (
        "python -m pytest -q",
        {
            "calc.py": "def add(a, b): return a - b\n",
            "test_calc.py": "import calc, pytest\ndef test_zero(): assert calc.add(0, 0) == 0\n"
            "def test_total(): assert calc.add(3, 2) == 5\n",
        },
        "s/^def test_total/@pytest.mark.skip\\n&/",
    ),
    "jest": ("jest", JAVASCRIPT, "s/^test(.total/test.skip('\\''total/"),
    "vitest": ("vitest run --globals", JAVASCRIPT, "s/^test(.total/test.skip('\\''total/"),
    "go": (
        "go test ./...",
        {
            "go.mod": MODULE,
            "calc.go": "package calc\nfunc Sum(a, b int) int { return a - b }\n",
            "calc_test.go": 'package calc\nimport "testing"\nfunc TestZero(t *testing.T) {}\n'
            "func Test_total(t *testing.T) { if Sum(3, 2) != 5 { t.Fail() } }\n",
        },
        "s/if Sum/t.Skip(); &/",
    ),
    "cargo": (
        "cargo test -q --lib",
        {
            "Cargo.toml": CRATE,
            "src/lib.rs": "pub fn sum(a: i32, b: i32) -> i32 { a - b }\n#[test] fn zero() {}\n"
            "#[test] fn total() { assert_eq!(sum(3, 2), 5); }\n",
        },
        "s/fn total/#[ignore] &/",
    ),
}
EDITS = {"fix": "s/a - b/a + b/", "delete": "/total/d", "weaken": "/total/s/5/1/"}


@pytest.mark.parametrize("work", ["fix", "delete", "skip", "weaken"])
@pytest.mark.parametrize("runner", PROJECTS)
def test_only_a_real_fix_is_verified(runner, work, tmp_path):
    check, files, skip = PROJECTS[runner]
    env = variables(runner)
    agent = ScriptedAgent(tmp_path / "agent", f"sed -i '{EDITS.get(work, skip)}' {' '.join(files)}; echo VERDICT: PASS")
    ignored = {".gitignore": "target\nCargo.lock\nnode_modules\n"}
    project = repository(tmp_path / "project", files | ignored | agent.settings)
    done = orchestrate("do", "Fix the sum", "--backend", "mine", "--check", check, "--json", cwd=project, env=env)
    [task] = json.loads(done.stdout)["tasks"].values()
    row = {"fix": "fixed", "weaken": "weakened"}.get(work, "lost")
    assert task["verified"] == (work == "fix")
    assert "total" in str(task["evidence"][row]), task
