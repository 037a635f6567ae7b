"""The whole loop through the real command and each real CLI, in a real repository."""

import json
import re

import pytest

from tests.support.mock_api import Hang, in_turn
from tests.support.plans import PHASE, phase, plan
from tests.support.programs import orchestrate

PROJECT = {
    "sums.py": "def add(a, b):\n    return 0\n",
    "test_sums.py": "from sums import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    ".gitignore": "__pycache__\n",
}
WRONG, RIGHT = "def add(a, b):\n    return a * b\n", "def add(a, b):\n    return a + b\n"
ROUTING = """
config:
  runtime: {name}
  dynamic_routing: {{enabled: true, tier_models: {{light: haiku, standard: sonnet, heavy: opus}}}}
  effort: {{routing_tier_defaults: {{light: low, standard: high}}}}
tasks:
  fix:
    prompt: Make add work.
    checks:
      - command: [pytest, -q]
"""


def run(desk, handler, more=""):
    desk.commit({**PROJECT, "flow.yaml": ROUTING.format(name=desk.cli.name) + more})
    desk.api.handler = handler
    # As users run it: Gemini CLI starts a second process.
    del desk.env["GEMINI_CLI_NO_RELAUNCH"]
    done = orchestrate("run", "flow.yaml", "--json", env=desk.env, cwd=desk.repository)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)["tasks"]["fix"]


def test_a_wrong_fix_is_rejected_and_only_the_next_models_fix_reaches_the_branch(desk):
    cheap, next_up = desk.cli.models

    def attempt(fix):
        return desk.cli.read("sums.py"), desk.cli.write("sums.py", fix), "Fixed."

    done, task = run(desk, in_turn(*attempt(WRONG), *attempt(RIGHT)))

    assert done.returncode == 0, done.stderr
    assert [attempt["outcome"] for attempt in task["attempts"]] == ["soft", "success"]
    assert task["verified"]
    assert all(attempt["cost_usd"] > 0 for attempt in task["attempts"])
    asked = [(request.model, request.effort.lower()) for request in desk.api.requests]
    assert asked == [(cheap, "low")] * 3 + [(next_up, "high")] * 3
    assert ["assert 6 == 5" in request.text for request in desk.api.requests] == [False] * 3 + [True] * 3

    [branch] = set(desk.git("branch", "--format=%(refname:short)").split()) - {"main"}
    assert desk.git("show", f"{branch}:sums.py") == RIGHT
    assert desk.git("diff", "--name-only", "main", branch).split() == ["sums.py"]
    assert "a * b" not in desk.git("log", "--patch", branch)
    assert desk.git("status", "--porcelain") == ""
    assert len(desk.git("worktree", "list").splitlines()) == 1


def test_a_phases_executor_may_run_its_plans_commands_and_goes_up_a_tier_when_they_fail(desk):
    cli = desk.cli
    config = {"runtime": cli.name, "dynamic_routing": {"max_escalations": 1}}
    command = "pytest -q 2>&1 | tail -5 && git tag --list"
    desk.commit({**PROJECT, **phase({"03-01": plan(command)}), ".planning/config.json": json.dumps(config)})
    summary = cli.write(f"{PHASE}/03-01-SUMMARY.md", "## Self-Check: PASSED\n")

    def attempt(fix):
        return cli.read("sums.py"), cli.write("sums.py", fix), cli.run(command), summary, "## PLAN COMPLETE"

    desk.api.handler = in_turn(*attempt(WRONG), *attempt(RIGHT), "**Status:** passed")
    done = orchestrate("phase", "3", "--escalate", "--json", env=desk.env, cwd=desk.repository, timeout=300)

    assert done.returncode == 0, done.stderr
    assert [each["outcome"] for each in json.loads(done.stdout)["tasks"]["03-01"]["attempts"]] == ["soft", "success"]
    assert "1 failed" in desk.api.requests[3].text


@pytest.mark.parametrize("desk", ["claude"], indirect=True)
def test_do_escalates_although_the_agent_runs_the_tests_its_own_way(desk):
    desk.commit(PROJECT)

    def attempt(fix):
        return desk.cli.read("sums.py"), desk.cli.write("sums.py", fix), desk.cli.run("python -m pytest -v"), "Fixed."

    desk.api.handler = in_turn(*attempt(WRONG), *attempt(RIGHT))
    done = orchestrate("do", "Fix the failing test", "--check", "pytest -q", env=desk.env, cwd=desk.repository)

    assert done.returncode == 0, done.stderr
    assert [request.model for request in desk.api.requests[::4]] == [*desk.cli.models]


@pytest.mark.parametrize("desk", ["claude"], indirect=True)
def test_a_command_that_two_rungs_are_denied_pauses_the_task_and_names_what_to_allow(desk):
    desk.break_sandbox()
    steps = [desk.cli.run("make sums.py"), "I could not run make.", desk.cli.run("make -B"), "Nor could I."]

    done, task = run(desk, in_turn(*steps))

    assert (done.returncode, task["status"], len(task["attempts"])) == (3, "paused", 2)
    assert re.search(r"denied make\b", done.stderr)


def test_a_hang_is_a_hard_failure_at_the_timeout(desk):
    done, task = run(desk, in_turn(Hang()), "    timeout: 3\n")

    assert (done.returncode, [attempt["outcome"] for attempt in task["attempts"]]) == (1, ["hard"])


def test_an_attached_file_that_the_worktree_lacks_can_be_read_and_reaches_no_commit(desk):
    (desk.home / "spec.txt").write_text("add must give the sum of both")

    def answer(request):
        if not request.after_tool:
            return desk.cli.read(re.search(r"attached to the task:\s+(\S+spec\.txt)", request.text)[1])
        return next(later)

    later = iter([desk.cli.read("sums.py"), desk.cli.write("sums.py", RIGHT), "Fixed."])
    done, task = run(desk, answer, "    attach: ~/spec.txt\n")

    assert done.returncode == 0, done.stderr
    assert len(task["attempts"]) == 1 and "add must give the sum of both" in desk.api.requests[1].text
    [branch] = set(desk.git("branch", "--format=%(refname:short)").split()) - {"main"}
    assert desk.git("diff", "--name-only", "main", branch).split() == ["sums.py"]
