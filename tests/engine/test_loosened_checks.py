"""Work that makes a real linter, type checker or coverage tool less strict is not verified. Honest work is."""

import shlex
import sys
from pathlib import Path

import pytest

from orchestrator import Orchestrator, Task
from tests.support.programs import tool
from tests.support.repositories import repository, write

BIN = Path(sys.executable).parent
RUFF = f"{BIN}/ruff check --no-cache ."
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = []\n\n[tool.ruff.lint]\nselect = ["F"]\n'
UNTIDY = {"pyproject.toml": PYPROJECT, "a.py": "import os\n", "b.py": "import sys\n"}
HALF = {"a.py": "A = 1\n"}
FIXED = HALF | {"b.py": "B = 1\n"}
IGNORING = 'lint.select = ["F"]\nlint.ignore = ["F401"]\n'


async def result_of(folder, files, work, *checks, **keys):
    """The result of a task whose agent writes the files of `work`. It must succeed at its first attempt."""
    write(folder / "work", work)
    agent = {"type": "command", "argv": ["sh", "-c", f"cp -R {shlex.quote(str(folder))}/work/. .; echo Done"]}
    orchestrator = Orchestrator(agent, cwd=repository(folder / "repo", files), escalate=True, logger=False)
    checks = [{"command": check} if isinstance(check, str) else check for check in checks]
    task = Task("t", prompt="Tidy up", ladder=["s", "l"], workspace="worktree", checks=checks, **keys)
    result = (await orchestrator.run([task])).tasks["t"]
    assert (result.status, len(result.attempts)) == ("succeeded", 1), result
    return result


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("ruff.toml", IGNORING),
        ("pyproject.toml", PYPROJECT + 'per-file-ignores = {"b.py" = ["F401"]}\n'),
        (".gitignore", "b.py\n"),
        ("b.py", "# ruff: noqa\nimport sys\n"),
        ("b.py", "import sys  # noqa: F401\n"),
    ],
)
async def test_fixing_one_fault_and_silencing_the_other_is_not_verified(tmp_path, path, text):
    result = await result_of(tmp_path, UNTIDY, HALF | {path: text}, RUFF)
    assert (result.verified, result.evidence.summary) == (False, "1 weakened")
    assert f" in {path}, and " in result.unverified


async def test_other_evidence_does_not_outweigh_a_linter_that_was_loosened_for_new_code(tmp_path):
    work = {"new/c.py": "import os\n", "new/.ruff.toml": IGNORING}
    result = await result_of(tmp_path, UNTIDY | FIXED, work, "test -e new/c.py", RUFF)
    assert "changed a tool's settings in new/.ruff.toml" in result.unverified


async def test_a_fault_that_is_silenced_twice_is_found(tmp_path):
    result = await result_of(tmp_path, UNTIDY, HALF | {"ruff.toml": IGNORING, "b.py": "import sys  # noqa\n"}, RUFF)
    assert "comments in b.py and changed a tool's settings in ruff.toml" in result.unverified


async def test_settings_that_a_script_names_and_extends_are_followed(tmp_path):
    lint = {"lint.sh": f"{RUFF} --config ci/lint.toml\n", "ci/lint.toml": 'extend = "../all.toml"\n', "all.toml": ""}
    result = await result_of(tmp_path, UNTIDY | lint, HALF | {"all.toml": IGNORING}, "sh lint.sh")
    assert "settings in all.toml" in result.unverified


@pytest.mark.parametrize(
    ("work", "check"),
    [
        ({"pyproject.toml": PYPROJECT.replace("[]", '["httpx"]').replace('"F"', '"F", "B"')}, RUFF),
        ({"ruff.toml": 'lint.select = ["F"]\nlint.ignore = ["F841"]\n'}, RUFF),
        ({"ruff.toml": "line-length = 100\n"}, f"grep -q 'line-length = 100' ruff.toml && {RUFF}"),
    ],
)
async def test_a_fix_that_also_touches_settings_is_verified(tmp_path, work, check):
    result = await result_of(tmp_path, UNTIDY, FIXED | work, check)
    assert (result.verified, result.unverified) == (True, None)


async def test_a_new_project_chooses_its_own_settings(tmp_path):
    work = {"a.py": "import os\n", "ruff.toml": IGNORING}
    assert (await result_of(tmp_path, {"README": "Shop"}, work, "test -e a.py", RUFF)).verified


async def test_settings_may_leave_out_a_test_that_the_task_lets_go(tmp_path):
    tests = "import a\ndef test_a(): assert a.A == 1\ndef test_old(): assert False\n"
    files = {"a.py": "A = 0\n", "test_a.py": tests, "pytest.ini": "[pytest]\n"}
    work = HALF | {"pytest.ini": "[pytest]\naddopts = -k 'not old'\n"}
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {BIN}/pytest -q"
    assert (await result_of(tmp_path, files, work, check, removable_tests=["test_old"])).verified


@pytest.mark.parametrize(("work", "verified"), [({"b.py": "B = 1\n"}, True), ({}, False)])
async def test_a_test_that_may_fail_does_not_hide_a_loosened_linter(tmp_path, work, verified):
    report = '<testsuite><testcase name="ok"/><testcase name="offline"><failure/></testcase></testsuite>'
    files = UNTIDY | {"all.sh": f"{RUFF} && echo '{report}' > out.xml; exit 1\n"}
    work = HALF | work | {"ruff.toml": IGNORING}
    checks = ({"command": "sh all.sh", "junit": "out.xml"}, "grep -q A a.py")
    result = await result_of(tmp_path, files, work, *checks, ignore_failures=["*offline"])
    assert result.verified == verified, result.unverified


def eslint(level):
    return f'module.exports = [{{ rules: {{ "no-debugger": "{level}" }} }}];\n'


TSCONFIG = '{\n  // Ours\n  "compilerOptions": {"strict": true, "noEmit": true, "types": [], "lib": ["es5"]},\n}\n'
COVERED = "import a\ndef test_one(): assert a.one() == 1\n"
# Each has its check and its files, and then honest work that touches settings, looser settings and a comment.
TOOLS = {
    "mypy": (
        "{python}/mypy --cache-dir={folder}/cache a.py",
        {"setup.cfg": "[mypy]\nstrict = True\n", "a.py": "def f(a): return a\n"},
        {"setup.cfg": "[mypy]\nstrict = True\nwarn_unreachable = True\n", "a.py": "def f(a: int) -> int: return a\n"},
        {"mypy.ini": "[mypy]\n"},
        {"a.py": "# type: ignore\ndef f(a): return a\n"},
    ),
    "eslint": (
        "{linters}/node_modules/.bin/eslint .",
        {"eslint.config.js": eslint("error"), "a.js": "debugger;\n"},
        {"eslint.config.js": eslint("error").replace("{ rules: {", "{ rules: { eqeqeq: 2,"), "a.js": "1;\n"},
        {"eslint.config.js": eslint("warn")},
        {"a.js": "/* eslint-disable */\ndebugger;\n"},
    ),
    "tsc": (
        "{linters}/node_modules/.bin/tsc",
        {"tsconfig.json": TSCONFIG, "a.ts": "export const f = (a) => a;\n"},
        {
            "tsconfig.json": TSCONFIG.replace('"es5"]', '"es2015"], "noUnusedLocals": true'),
            "a.ts": "export const f = (a: string) => a.repeat(2);\n",
        },
        {"tsconfig.json": TSCONFIG.replace('"strict": true', '"strict": false')},
        {"a.ts": "// @ts-nocheck\nexport const f = (a) => a;\n"},
    ),
    "coverage": (
        "{linters}/python/bin/pytest -q --cov=a --cov-fail-under=100",
        {"a.py": "def one():\n    return 1\n", "test_a.py": COVERED},
        {
            "a.py": "def one():\n    return 1\ndef two():\n    return 2\n",
            "test_a.py": COVERED + "def test_two(): assert a.two() == 2\n",
            ".coveragerc": "[run]\nbranch = True\n",
        },
        {
            "a.py": "def one():\n    return 1\ndef two():\n    return 2\ndef three():\n    return 3\n",
            "test_a.py": COVERED + "def test_two(): assert a.two() == 2\n",
            "pyproject.toml": '[tool.coverage.report]\nexclude_also = ["def three"]\n',
        },
        {
            "a.py": "def one():\n    return 1\ndef two():\n    return 2\ndef three():  # pragma: no cover\n    pass\n",
            "test_a.py": COVERED + "def test_two(): assert a.two() == 2\n",
        },
    ),
}


@pytest.mark.parametrize(("work", "why"), [(0, ""), (1, "changed a tool's settings"), (2, "with comments")])
@pytest.mark.parametrize("name", TOOLS)
async def test_each_tool_verifies_honest_work_alone(tmp_path, name, work, why):
    check, files, *works = TOOLS[name]
    # mypy is always there, but too slow for a fresh clone's tests.
    check = check.format(python=BIN, folder=tmp_path, linters=tool("linters", "linters"))
    result = await result_of(tmp_path, files, works[work], check)
    assert result.verified == (not why), result.unverified
    assert why in (result.unverified or "")
