import json

import pytest

from tests.support.programs import orchestrate
from tests.support.repositories import belongings, commit, files_at, repository, run_branches
from tests.support.scripted_agent import ScriptedAgent, report

FILES = {"shop.py": "def total(): return 1", "test_shop.py": "import shop\ndef test_total(): assert shop.total() == 3"}
DO = ("do", "Make {{ total }} right", "--backend", "mine", "--check", "pytest -q")


def project(tmp_path, script):
    agent = ScriptedAgent(tmp_path / "agent", script)
    return repository(tmp_path / "repo", FILES | agent.settings), agent


def test_a_wrong_fix_is_rejected_and_the_next_tier_is_shown_why(tmp_path):
    repo, agent = project(tmp_path, 'echo "def total(): return $((ORCHESTRATOR_ATTEMPT + 2))" > shop.py')
    before = belongings(repo)

    done = orchestrate(*DO, cwd=repo)

    assert done.returncode == 0, done.stderr
    first, second = agent.calls()
    assert (first[2], second[2]) == ("haiku", "sonnet")
    assert "Make {{ total }} right" in first[3]
    assert "assert 2 == 3" in second[3]
    assert "+def total(): return 2" in second[3]
    [branch] = run_branches(repo)
    assert files_at(repo, branch) == files_at(repo, "main") | {"shop.py": "def total(): return 3"}
    assert f"git merge {branch}" in done.stdout + done.stderr
    assert belongings(repo) == before


def test_editing_a_protected_test_is_a_soft_failure_and_the_kill_switch_still_holds(tmp_path):
    repo, agent = project(tmp_path, "echo 'def test_nothing(): pass' > test_shop.py")
    commit(repo, {".planning/config.json": json.dumps({"dynamic_routing": {"escalate_on_failure": False}})})
    [attempt] = report(*DO, "--protect", "test_*.py", "--agent", "gsd-executor", cwd=repo, code=1)["tasks"]["task"][
        "attempts"
    ]
    assert (attempt["outcome"], attempt["reason"]) == ("soft", "changed protected paths: test_shop.py")
    assert (agent.calls()[0][1:3], run_branches(repo)) == (("gsd-executor", "sonnet"), [])


def test_a_ladder_and_a_timeout_are_those_of_the_task(tmp_path):
    repo, agent = project(tmp_path, "")
    report(*DO, "--ladder", "small, large", cwd=repo, code=1)
    assert [call[2] for call in agent.calls()] == ["small", "large"]

    agent.program.write_text("#!/bin/sh\nsleep 600")
    [attempt] = report(*DO, "--timeout", "0.5", cwd=repo, code=1)["tasks"]["task"]["attempts"]
    assert (attempt["outcome"], "0.5 s" in attempt["reason"]) == ("hard", True)


def test_a_failed_setup_calls_no_model(tmp_path):
    repo, agent = project(tmp_path, "")
    [attempt] = report(*DO, "--setup", "echo offline >&2; false", cwd=repo, code=1)["tasks"]["task"]["attempts"]
    assert (attempt["outcome"], attempt["reason"], agent.calls()) == ("hard", "setup exited with 1: offline", [])


def test_checks_that_pass_on_an_unchanged_tree_verify_nothing(tmp_path):
    repo, agent = project(tmp_path, "")
    checks = ("--check", "python -c 'import shop'", "--check", "true")
    task = report("do", "-", "--backend", "mine", *checks, cwd=repo, stdin="From a pipe")["tasks"]["task"]
    assert (task["status"], task["verified"]) == ("succeeded", False)
    assert "From a pipe" in agent.calls()[0][3]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([" "], "the task is empty"),
        (["Fix", "--ladder", " , "], "--ladder names no model"),
        (["Fix", "--timeout", "nan"], "--timeout is a number of seconds above 0"),
        (["Fix", "--hook", "acepted:true"], "Did you mean 'accepted'"),
        (["Fix", "--hook", "ended: "], "a hook needs a command"),
        (["Fix", "--check", ""], "it is empty"),
        (["Fix", "--check", "pytset"], "'pytset' was not found"),
        (["Fix", "--agent", "gsd-executer"], "Did you mean 'gsd-executor'"),
        (["Fix", "--backend", "mien"], "Did you mean 'mine'"),
    ],
)
def test_bad_input_is_refused_before_any_call(tmp_path, args, message):
    repo, agent = project(tmp_path, "")
    done = orchestrate("do", "--backend", "mine", *args, cwd=repo)
    assert (done.returncode, agent.calls()) == (2, [])
    assert message in done.stderr
