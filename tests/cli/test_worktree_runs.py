"""Whole runs in worktrees, through the real command."""

import json
import os
import signal

import pytest

from tests.support.installs import needs_node, node_workspace, python_project
from tests.support.programs import start, until
from tests.support.repositories import (
    belongings,
    files_at,
    git,
    make_dirty,
    repository,
    run_branches,
    worktree_count,
)
from tests.support.scripted_agent import ScriptedAgent, report
from tests.support.sizes import slow

pytestmark = slow


def workflow(agent, tasks, **keys):
    tasks = {name: {"prompt": "Do it", "workspace": "worktree", **task} for name, task in tasks.items()}
    path = agent.folder / "workflow.yaml"
    path.write_text(json.dumps({"backend": agent.backend, "tasks": tasks, **keys}))
    return path


def outcomes(run, task):
    return [attempt["outcome"] for attempt in run["tasks"][task]["attempts"]]


@pytest.mark.parametrize(
    ("layout", "venv", "check"),
    [("setuptools src", "repo/.venv", ".venv/bin/price"), ("setuptools flat finder", "venv", "price")],
)
def test_broken_code_fails_its_check_in_an_editable_python_project(tmp_path, layout, venv, check):
    repo, package = python_project(tmp_path, layout, venv)
    agent = ScriptedAgent(
        tmp_path / "agent", f'[ $ORCHESTRATOR_ATTEMPT = 0 ] && x=; echo "PRICE = ${{x-2}}" > {package}/__init__.py'
    )
    flow = workflow(agent, {"fix": {"checks": [{"command": [check]}]}})
    run = report("run", flow, "--escalate", cwd=repo, env={"PATH": f"{tmp_path}/venv/bin:{os.defpath}"})
    assert outcomes(run, "fix") == ["soft", "success"]
    assert "SyntaxError" in agent.calls()[1][3]


@needs_node
def test_broken_code_fails_its_check_in_a_node_workspace(tmp_path):
    repo = node_workspace(tmp_path)
    agent = ScriptedAgent(
        tmp_path / "agent", '[ $ORCHESTRATOR_ATTEMPT = 0 ] && x=; echo "exports.a = ${x-2}" > packages/lib/index.js'
    )
    flow = workflow(agent, {"fix": {"checks": [{"command": "npm test --offline"}]}})
    run = report("run", flow, "--escalate", cwd=repo, env={"PATH": os.environ["PATH"]})
    assert outcomes(run, "fix") == ["soft", "success"]
    assert "SyntaxError" in agent.calls()[1][3]


def test_eight_parallel_tasks_lose_no_work_and_leave_a_dirty_checkout_as_it_was(tmp_path):
    script = """
    touch "$meeting/$ORCHESTRATOR_TASK.here"
    until [ $(ls "$meeting"/*.here | wc -l) = 8 ]; do sleep 0.02; done
    echo done > $ORCHESTRATOR_TASK
    case $ORCHESTRATOR_TASK in t0|t1) echo $ORCHESTRATOR_TASK >> shared;;
    t2|t3) git add -A; git commit -m mine;; esac
    """
    agent = ScriptedAgent(tmp_path / "agent", script)
    repo = repository(tmp_path / "repo", {"shared": "", "mine": ""})
    make_dirty(repo, "mine")
    before = belongings(repo)
    tasks = {f"t{n}": {"checks": [{"command": f"test -f t{n} -a ! -s mine -a ! -e notes.txt"}]} for n in range(8)}

    run = report("run", workflow(agent, tasks, concurrency=8), cwd=repo)

    files = files_at(repo, *run_branches(repo))
    assert sorted(files.pop("shared").split()) == ["t0", "t1"]
    assert files == {"mine": "", **dict.fromkeys(tasks, "done")}
    assert len(agent.calls()) == 9
    assert "conflicts with yours in: shared" in agent.calls()[-1][3]
    assert {attempt["attempt"] for task in run["tasks"].values() for attempt in task["attempts"]} == {0}
    assert (belongings(repo), worktree_count(repo)) == (before, 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_cut_off_resumes_with_no_stray_tree_and_no_lost_edit(tmp_path, ending):
    script = """
    if [ $ORCHESTRATOR_TASK = second -a ! -e "$meeting/busy" ]
    then echo half > unsaved; touch "$meeting/busy"; sleep 60; fi
    touch $ORCHESTRATOR_TASK"""
    agent = ScriptedAgent(tmp_path / "agent", script)
    repo = repository(tmp_path / "repo", {"README": ""})
    checks = [{"files": ["first"]}]
    flow = workflow(agent, {"first": {"checks": checks}, "second": {"needs": ["first"], "checks": checks}})
    with start("run", flow, cwd=repo) as process:
        until((agent.folder / "busy").exists)
        process.send_signal(ending)
        if ending == signal.SIGINT:
            # The first lets calls in flight end.
            next(line for line in process.stderr if "Ctrl-C again" in line)
            process.send_signal(ending)
        process.communicate()
    assert worktree_count(repo) == 1

    report("resume", cwd=repo)

    assert [*files_at(repo, *run_branches(repo))] == ["README", "first", "second", "unsaved"]
    assert "+half" in git(repo, "log", "-p", "--glob=refs/orchestrator")
    assert (len(agent.calls("first")), worktree_count(repo)) == (1, 1)
