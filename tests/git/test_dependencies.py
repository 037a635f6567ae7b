"""Checks in a worktree must test the worktree's code, with the checkout's real installs."""

import json
import os
import subprocess
import sys

import pytest

from orchestrator.checks.shell import strictly
from orchestrator.core.errors import CallError
from orchestrator.core.tasks import Check, Task
from orchestrator.git.pool import Worktrees
from orchestrator.git.repository import check_repository
from orchestrator.processes.children import run_process
from tests.support.installs import LAYOUTS, SITE, needs_node, node_workspace, python_project
from tests.support.repositories import belongings, commit, repository, write
from tests.support.sizes import slow

pytestmark = slow

NEEDS_JEST = '{"devDependencies": {"jest": "*"}}'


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


async def test_what_an_agent_is_allowed_to_install_stays_out_of_the_users_environment(tmp_path, monkeypatch):
    repo, _ = python_project(tmp_path, "setuptools src", "venv")
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin:{os.defpath}")
    install = "import sysconfig; open(sysconfig.get_path('purelib') + '/extra.py', 'w'); import extra, library"
    assert await in_tree(repo, f'python -c "{install}"', Task("fix", allow=["pip install"])) == ("", "")
    assert not (tmp_path / "venv" / SITE / "extra.py").exists()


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


@needs_node
async def test_a_package_manager_in_the_tree_leaves_the_users_packages_alone(tmp_path):
    repo = node_workspace(tmp_path)
    builds = {"name": "library", "version": "1.0.0", "scripts": {"install": "echo 'exports.built = 1' > index.js"}}
    write(repo, {"node_modules/library/package.json": json.dumps(builds)})
    before = belongings(repo)

    printed, _ = await in_tree(repo, "npm rebuild library --offline >/dev/null 2>&1; cat node_modules/library/index.js")

    assert printed == "exports.built = 1"
    assert (repo / "node_modules/library/index.js").read_text() == "module.exports = 'library'"
    assert belongings(repo) == before


@needs_node
async def test_an_installed_package_that_imports_a_workspace_package_gets_the_trees(tmp_path):
    repo = node_workspace(tmp_path)
    write(repo, {"node_modules/library/index.js": "module.exports = require('@shop/lib')"})
    script = "echo \"module.exports = 'tree'\" > packages/lib/index.js; npm test --silent --offline"
    assert (await in_tree(repo, script))[0] == "tree tree"


@needs_node
async def test_a_check_that_installs_its_own_dependencies_is_ready(tmp_path):
    repo = repository(tmp_path / "repo", {"package.json": NEEDS_JEST})
    task = Task("fix", checks=[Check(command="npm install && npm run build"), Check(command="npm test")])
    assert await in_tree(repo, "echo ready", task) == ("ready", "")


def test_uncommitted_changes_are_named_before_anything_is_spent(tmp_path):
    repo = repository(tmp_path / "repo", {"a.py": ""})
    write(repo, {".planning/config.json": "{}", ".env": ""})
    tasks = [Task("fix", borrow=[".env"])]
    assert check_repository(str(repo), tasks) == []

    write(repo, {"a.py": "edited", "tests/test_new.py": ""})
    [warning] = check_repository(str(repo), tasks)
    assert warning.endswith("without your changes to a.py, tests/test_new.py")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("CI=1 npm test", r"dependencies in package\.json are not installed"),
        ("cd web && CI=1 npx jest", r"dependencies in web/package\.json are not installed"),
        ("cd /Users/ada/shop && make", "runs in /Users/ada/shop, which does not exist here"),
        (strictly("nonesuch test | head"), "runs nonesuch, which is not installed"),
        (["./check.sh"], r"runs \./check\.sh, which is not committed"),
        (".venv/bin/python -m pytest -q", r"pytest is not installed for \.venv/bin/python"),
    ],
)
async def test_plainly_missing_dependencies_fail_before_a_model_is_called(tmp_path, command, message):
    repo = repository(tmp_path / "repo", dict.fromkeys(["package.json", "web/package.json"], NEEDS_JEST))
    write(repo, {"check.sh": "#!/bin/sh"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    with pytest.raises(CallError, match=message):
        await Worktrees(str(repo), "r1").open(Task("fix", checks=[Check(command=command)]), {}, None)


async def test_what_the_task_is_to_write_is_not_a_missing_dependency(tmp_path):
    repo = repository(tmp_path / "repo", {"README": ""})
    commit(repo, {"package.json": "{}"})
    commands = ["cd new && nonesuch", "if true; then :; fi", "X=$(date +%s) true", "./new.sh"]
    commands += ["node new.js", [sys.executable, "-m", "new"], [sys.executable, "-m", "pytest"]]
    assert await in_tree(repo, "echo ready", Task("fix", checks=[Check(command=c) for c in commands])) == ("ready", "")
