from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends.coding.grants import Grants
from orchestrator.core.calls import Call


def grants(**fields):
    return Grants.of(Call("fix", "default", 0, "model", None, "Mend it.", cwd="/project", **fields))


def test_a_producer_may_commit_and_run_each_part_of_its_checks():
    granted = grants(commands=[["pytest", "-k", "a or b"], '(cd web && npm test) 2>&1 | grep "a;b"'])

    assert {"git commit", "pytest -k 'a or b'", "cd web", "npm test", 'grep "a;b"'} <= set(granted.commands)
    assert "- pytest -k 'a or b'" in granted.notice()
    assert not any(command.startswith(("git push", "git checkout")) for command in granted.commands)


def test_a_check_is_granted_without_its_redirections():
    assert grants(commands=["npm test 2>&1 | tail", "make >/dev/null 2>&1"]).commands[-3:] == (
        "npm test",
        "tail",
        "make",
    )


def test_a_checker_gets_nothing():
    granted = grants(role="checker", commands=["make"])

    assert (granted.edit, granted.commands, granted.shell, granted.notice()) == (False, (), False, "")


def test_allow_takes_commands_folders_tools_and_two_words():
    allow = ["npm ci", "Bash(cargo build:*)", "Bash(go test *)", " web", "folder: ~/notes", "folder:../x", "tool:Skill"]

    granted = grants(allow=allow)

    assert granted.commands[-3:] == ("npm ci", "cargo build", "go test")
    assert (granted.web, granted.shell, granted.tools) == (True, False, ("Skill",))
    assert granted.folders == (str(Path.home() / "notes"), "/x")


@pytest.mark.parametrize(
    ("line", "entries"),
    [
        ("npm install left-pad", ["npm install"]),
        ("cd web && pytest tests/test_a.py | tail", ["pytest"]),
        ("python -c 'a; b'", ["python"]),
        ("rm build; curl example", ["rm", "curl"]),
        ("python -m mypy src", ["python -m mypy"]),
        ("/project/bin/lint now", ["./bin/lint"]),
        ("CI=1 make all; git push", ["CI=1 make all", "git push"]),
        ("git status > ../elsewhere", ["shell"]),
        ("echo $(date)", ["shell"]),
    ],
)
def test_a_denied_line_names_the_least_that_would_let_it_run(line, entries):
    assert grants().for_command(line) == entries


words = st.sampled_from(["npm", "test", "-q", "a.py", "X=1", "'a b'", '"c|d"', "git", "status"])


@given(st.lists(st.lists(words, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=4).map(" && ".join))
def test_once_its_entries_are_pasted_no_part_of_a_line_is_missing(line):
    assert grants(allow=grants().for_command(line)).for_command(line) == ["shell"]


def test_a_checks_test_runner_may_be_run_on_any_test_and_other_programs_only_as_written():
    granted = grants(commands=["cd api && .venv/bin/pytest -q", "npx vitest run a.ts", "rm -i x", ["python", "-V"]])

    assert {".venv/bin/pytest", "pytest", "python -m pytest", "npx vitest"} <= set(granted.commands)
    assert not {"rm", "python", "npx"} & set(granted.commands)
