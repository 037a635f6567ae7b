"""Checks in a worktree must test the worktree's code, with the checkout's real installs."""

import os
import subprocess
import sys

import pytest

from orchestrator.core.errors import CallError
from orchestrator.core.tasks import Check, Task
from orchestrator.runtime.processes import run_process
from orchestrator.runtime.worktrees import Worktrees
from tests.support.installs import LAYOUTS, SITE, needs_node, node_workspace, python_project
from tests.support.repositories import belongings, commit, repository, write


async def in_tree(repo, script, task=None):
    """What a script prints in a new tree, and whether that changed the tree."""
    task = task or Task("fix")
    trees = Worktrees(str(repo), "r1")
    place = await trees.open(task, {}, None)
    done = await run_process(["sh", "-ec", script], cwd=place.cwd, env=place.env)
    work = await trees.seal(task)
    await trees.finish()
    return (done.stdout + done.stderr).strip(), work.diff


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_an_editable_install_imports_the_trees_code(tmp_path, layout):
    repo, package = python_project(tmp_path, layout, "venv")
    price = tmp_path / "venv/bin/price"
    assert subprocess.check_output([price], text=True) == "checkout\n"

    script = f"echo \"PRICE = 'tree'\" > {package}/__init__.py; {price}; rm -r {package}; {price}"
    printed, _ = await in_tree(repo, script)

    assert printed.startswith("tree\nTraceback")


@pytest.mark.parametrize("command", [".venv/bin/price", "price", ". .venv/bin/activate; price"])
async def test_a_venv_inside_the_checkout_works_in_the_tree(tmp_path, monkeypatch, command):
    repo, package = python_project(tmp_path, "setuptools src", "repo/.venv")
    monkeypatch.setenv("PATH", f"{repo}/.venv/bin:{os.defpath}")
    printed, diff = await in_tree(repo, f"echo \"PRICE = 'tree'\" > {package}/__init__.py; {command}")
    assert printed == "tree"
    assert ".venv" not in diff


@pytest.mark.parametrize("venv", ["venv", "repo/env"])
async def test_what_setup_installs_stays_out_of_the_users_environment(tmp_path, monkeypatch, venv):
    repo, _ = python_project(tmp_path, "setuptools src", venv)
    monkeypatch.setenv("PATH", f"{tmp_path / venv}/bin:{os.defpath}")
    install = "import sysconfig; open(sysconfig.get_path('purelib') + '/extra.py', 'w')"
    task = Task("fix", setup=["python", "-c", install])
    assert await in_tree(repo, "python -c 'import extra, library; print(1)'", task) == ("1", "")
    assert not (tmp_path / venv / SITE / "extra.py").exists()


async def test_pythonpath_follows_the_tree_and_the_users_sitecustomize_still_runs(tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", {"src/shop.py": "PRICE = 'checkout'"})
    write(tmp_path, {"own/sitecustomize.py": "print('own')"})
    monkeypatch.setenv("PYTHONPATH", f"{repo}/src:{tmp_path}/own")
    script = f"echo \"PRICE = 'tree'\" > src/shop.py; {sys.executable} -c 'import shop; print(shop.PRICE)'"
    assert (await in_tree(repo, script))[0] == "own\ntree"


@needs_node
async def test_a_node_workspace_link_leads_into_the_tree(tmp_path):
    repo = node_workspace(tmp_path)
    before = belongings(repo)

    script = "echo \"module.exports = 'tree'\" > packages/lib/index.js; npm test --silent --offline"
    printed, diff = await in_tree(repo, script, Task("fix", checks=[Check(command="npm test")]))

    assert printed == "tree library"
    assert "node_modules" not in diff
    assert belongings(repo) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("CI=1 npm test", r"dependencies in package\.json are not installed"),
        (["./check.sh"], r"runs \./check\.sh, which is not committed"),
        (".venv/bin/python -m pytest -q", r"pytest is not installed for \.venv/bin/python"),
    ],
)
async def test_plainly_missing_dependencies_fail_before_a_model_is_called(tmp_path, command, message):
    repo = repository(tmp_path / "repo", {"package.json": '{"devDependencies": {"jest": "*"}}'})
    write(repo, {"check.sh": "#!/bin/sh"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    with pytest.raises(CallError, match=message):
        await Worktrees(str(repo), "r1").open(Task("fix", checks=[Check(command=command)]), {}, None)


async def test_what_the_task_is_to_write_is_not_a_missing_dependency(tmp_path):
    repo = repository(tmp_path / "repo", {"README": ""})
    commit(repo, {"package.json": "{}"})
    commands = ["./new.sh", "node new.js", [sys.executable, "-m", "new"], [sys.executable, "-m", "pytest"]]
    assert await in_tree(repo, "echo ready", Task("fix", checks=[Check(command=c) for c in commands])) == ("ready", "")
