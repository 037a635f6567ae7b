"""Checks see the files of the commit, and no edit is dropped in silence."""

import os
import sys
from pathlib import Path

import pytest

from orchestrator.checks.shell import argv_of_check
from orchestrator.core.errors import CallError
from orchestrator.core.tasks import Check, Task
from orchestrator.git.pool import Worktrees
from orchestrator.processes.children import run_process
from tests.git.steps import FILES, TASK, attempt, land, passes, seen_by_checks, shell
from tests.support.installs import python_project
from tests.support.repositories import belongings, commit, files_at, git, repository, write

IGNORES = {".gitignore": "lib/\nbuild/\ndist/\ndata/\nbin/\n*.log\n.env\n", "src/main.ts": "", "package.json": "{}"}
SUBMODULE = ("-c", "protocol.file.allow=always", "submodule")


def creating(*names):
    return "; ".join(f"mkdir -p $(dirname {name}); echo x > {name}" for name in names)


@pytest.mark.parametrize(
    ("script", "delivered"),
    [
        (creating("web/lib/sum.sh", "web/lib/table.csv"), {"web/lib/sum.sh", "web/lib/table.csv"}),
        (creating("src/build/plan.py"), {"src/build/plan.py"}),
        (creating("data/rates.csv") + "; echo data/rates.csv > a.txt", {"a.txt", "data/rates.csv"}),
        ("mkdir bin; echo '#!/bin/sh' > bin/tool", {"bin/tool"}),
        (creating("lib/inner/a.py") + "; git init -q lib/inner", {"lib/inner/a.py"}),
        (creating("dist/app.js", "build/lib/a.py", "lib/main.js", "run.log", "__pycache__/a.pyc", ".coverage"), set()),
        (creating("target/CACHEDIR.TAG", "target/debug/a.rs"), set()),
        (creating(".env") + "; echo .env > a.txt", {"a.txt"}),
    ],
)
async def test_ignored_source_is_delivered_and_products_are_not_seen(repo, trees, script, delivered):
    commit(repo, IGNORES)
    work = await attempt(trees, script)
    assert ({name for name, _ in work.files}, work.incomplete) == (delivered, "")
    seen = await seen_by_checks(trees, work, "find . -name .git -prune -o -type f -print | cut -c3-")
    assert set(seen.split()) == {*FILES, *IGNORES, *delivered}


async def test_an_ignored_file_of_unknown_purpose_is_named_and_saved(repo, trees):
    commit(repo, IGNORES)
    await land(trees, creating("data/notes.txt", "a.txt"))
    line = (await trees.finish())[-1]
    assert "data/notes.txt" in line
    assert files_at(repo, line.split()[-1])["data/notes.txt"] == "x"


async def test_setup_runs_again_on_the_commit_and_edits_to_what_it_made_are_gone(trees):
    task = Task("fix", setup="cp a.txt installed.log; echo given > given.log")
    work = await attempt(trees, "echo declared > a.txt; echo forged > given.log; git tag mine", task)
    assert await seen_by_checks(trees, work, "cat installed.log given.log; git tag", task) == "declared\ngiven"


async def test_work_that_breaks_setup_only_once_merged_is_a_soft_failure(trees):
    task = Task("fix", setup="! cmp -s a.txt b.txt", checks=TASK.checks)
    work = await attempt(trees, "echo same > a.txt", task)
    await land(trees, "echo same > b.txt", Task("other"))
    assert (await trees.merge(task, {}, work, passes)).verdict == "FLAG"


@pytest.fixture
def library(repo, tmp_path):
    library = repository(tmp_path / "library", {"v.txt": "old", ".gitignore": "*.o"})
    git(repo, *SUBMODULE, "add", library)
    git(repo, "commit", "-qm", "Add a submodule")
    return library


@pytest.mark.parametrize("then", ["true", "git -C library commit -qam mine", "rm -r library/.git"])
async def test_an_edit_in_a_submodule_is_a_failure_that_names_it_and_is_saved(repo, trees, library, then):
    before = belongings(repo)
    work = await attempt(trees, f"echo new > library/v.txt; echo 1 > a.txt; {then}")
    assert "library/v.txt" in work.incomplete
    assert git(repo, "show", f"{work.incomplete.split()[-1]}:library/v.txt") == "new"
    assert work.files == (("a.txt", "changed"),)
    assert await seen_by_checks(trees, work, "cat library/v.txt") == "old"
    assert belongings(repo) == before


async def test_building_in_a_submodule_and_moving_it_to_a_published_commit_are_accepted(repo, trees, library):
    commit(library, {"v.txt": "released"})
    git(repo / "library", "fetch", "-q")
    work = await attempt(trees, "cd library; touch v.txt a.o; git checkout -q origin/main")
    assert (work.files, work.incomplete) == ((("library", "changed"),), "")
    assert await seen_by_checks(trees, work, "cat library/v.txt") == "released"


async def test_an_edit_in_a_repository_that_setup_cloned_is_a_failure(trees, tmp_path):
    task = Task("fix", setup=f"git clone -q {repository(tmp_path / 'other', {'v.txt': 'old'})} other")
    assert (await attempt(trees, "true", task)).incomplete == ""
    assert "other/v.txt" in (await attempt(trees, "echo new > other/v.txt", task)).incomplete


@pytest.mark.parametrize(
    "script",
    [
        "echo bad > node_modules/a/lib/i.js",
        "cp -p node_modules/a/lib/i.js t; echo z > node_modules/a/lib/i.js; touch -r t node_modules/a/lib/i.js; rm t",
        "rm node_modules/@s/b/i.js; mkdir node_modules/new node_modules/.cache",
        "echo bad > node_modules/.pnpm/c/i.js; mkdir node_modules/.pnpm/d",
        "mv node_modules/a x; mv node_modules/@s node_modules/a; mv x node_modules/@s",
        "rm -r node_modules; ln -s sub node_modules",
    ],
)
async def test_changes_to_node_modules_reach_neither_checks_nor_the_next_attempt_nor_the_user(repo, trees, script):
    write(repo / "node_modules", {"a/lib/i.js": "a\n", "@s/b/i.js": "b\n", ".pnpm/c/i.js": "c\n"})
    listing = "cd node_modules; find . | sort; cat a/lib/i.js @s/b/i.js .pnpm/c/i.js; cd .."
    before, lent = belongings(repo), await shell(await trees.open(TASK, {}, None), listing)
    work = await attempt(trees, script)
    assert await seen_by_checks(trees, work, f"{listing}; {script}") == lent
    assert await shell(await trees.open(TASK, {}, None), listing) == lent
    assert belongings(repo) == before


async def test_an_untouched_package_is_not_copied_again(repo, trees):
    write(repo / "node_modules", {"a/i.js": "a", "b/i.js": "b"})
    place = await trees.open(TASK, {}, None)
    copied = Path(f"{place.cwd}/node_modules/a/i.js").stat().st_ctime_ns
    await attempt(trees, "echo x > node_modules/b/i.js")
    assert Path(f"{(await trees.open(TASK, {}, None)).cwd}/node_modules/a/i.js").stat().st_ctime_ns == copied


async def test_an_undeclared_package_is_gone_and_isolated_python_imports_the_tree(tmp_path, monkeypatch):
    repo, package = python_project(tmp_path, "setuptools src", "venv")
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin:{os.defpath}")
    name = Path(package).name
    task = Task("fix", checks=[Check(command=f"python -I -c 'import {name}; print({name}.PRICE)'")])
    install = "python -c \"import sysconfig; open(sysconfig.get_path('purelib') + '/extra.py', 'w')\""
    trees = Worktrees(str(repo), "r1")
    work = await attempt(trees, f"{install}; echo \"PRICE = 'tree'\" > {package}/__init__.py", task)
    script = f"{task.checks[0].command}; python -c 'import extra' 2>/dev/null || echo gone"
    assert await seen_by_checks(trees, work, script, task) == "tree\ngone"


@pytest.mark.parametrize("start", ["{} -I", "{} -B -E", "PYTHONPATH=tests {}"])
async def test_a_python_that_cannot_be_redirected_is_refused(tmp_path, start):
    repo, _ = python_project(tmp_path, "setuptools src", "venv")
    trees = Worktrees(str(repo), "r1")
    await trees.open(Task("fix", checks=[Check(command=f"{start.format(sys.executable)} t.py")]), {}, None)
    with pytest.raises(CallError, match="would import your checkout"):
        await trees.open(
            Task("fix", checks=[Check(command=f"{start.format(tmp_path / 'venv/bin/python')} t.py")]), {}, None
        )


@pytest.mark.parametrize("through", ["variable", "config"])
async def test_a_shared_cargo_folder_is_replaced_by_one_for_each_tree(repo, trees, tmp_path, through):
    env = {"CARGO_TARGET_DIR": str(tmp_path / "shared")}
    if through == "config":
        write(tmp_path, {"cargo/config.toml": f'[build]\ntarget-dir = "{tmp_path}/shared"'})
        env = {"CARGO_HOME": str(tmp_path / "cargo")}
    place = await trees.open(TASK, env, None)
    async with trees.scratch(TASK, env, trees.base_of(TASK)) as apart:
        assert len({place.env["CARGO_TARGET_DIR"], apart.env["CARGO_TARGET_DIR"], str(tmp_path / "shared")}) == 3


async def test_a_scratch_tree_is_apart_and_has_the_overlay(trees):
    work = await attempt(trees, "echo new > tests/test_a.py; rm b.txt; echo 1 > a.txt")
    overlay = await trees.read(work.commit, ["tests/test_a.py", "b.txt"])
    async with trees.scratch(TASK, {}, work.base, overlay) as place:
        assert await shell(place, "cat tests/test_a.py a.txt; test ! -e b.txt") == "new\na"
    assert await seen_by_checks(trees, work, "cat a.txt") == "1"


async def test_a_cache_that_goes_by_size_and_second_can_tell_an_overlay_from_the_copies_around_it(trees):
    work = await attempt(trees, "echo 1 > a.txt")
    seconds = []
    for overlay in ({}, {"a.txt": b"2\n"}, {}):
        async with trees.scratch(TASK, {}, work.commit, overlay) as place:
            seconds.append(int(Path(place.cwd, "a.txt").stat().st_mtime))
    assert seconds[0] < seconds[1] < seconds[2]


async def test_what_setup_compiled_does_not_stand_in_for_an_overlay_of_the_same_size(trees):
    work = await attempt(trees, "echo 'A = 1' > a.py")
    task = Task("compiled", workspace="worktree", setup=f"{sys.executable} -m compileall -q a.py")
    async with trees.scratch(task, os.environ, work.commit, {"a.py": b"A = 2\n"}) as place:
        assert await shell(place, f"{sys.executable} -c 'import a; print(a.A)'") == "2"


@pytest.mark.parametrize(
    ("line", "passing"),
    [
        ("false | tail -1", False),
        ("seq 99999 | head -1", True),
        ("yes | head -1", True),
        ("yes | false | tail", False),
        (["sh", "-c", "false | cat"], False),
        ("seq 99999 | grep -q 1", True),
    ],
)
async def test_a_failure_in_a_pipe_fails_a_check_and_a_reader_that_leaves_early_does_not(line, passing):
    assert ((await run_process(["timeout", "10", *argv_of_check(line)])).returncode == 0) == passing


@pytest.mark.parametrize(
    ("name", "text", "allowed"),
    [
        ("tests/test_new.py", "import os", True),
        ("tests/new/conftest.py", "collect_ignore = []", True),
        ("tests/__init__.py", "", True),
        ("conftest.py", "import pytest\n@pytest.fixture\ndef fresh(): pass", True),
        ("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef fresh(): pass", False),
        ("tests/conftest.py", "def pytest_runtest_makereport(): pass", False),
        ("tests/conftest.py", "import shop\nshop.total = max", False),
        ("tests/shop.py", "total = max", False),
        ("pytest.ini", "[pytest]", False),
        ("pytest.py", "", False),
        ("jest.config.js", "", False),
    ],
)
async def test_a_new_file_may_join_protected_tests_unless_it_changes_how_they_run(repo, trees, name, text, allowed):
    commit(repo, {"shop.py": "", "tests/test_a.py": "import shop"})
    task = Task("fix", protected=["tests"])
    write(Path((await trees.open(task, {}, None)).cwd), {name: text})
    assert (await trees.seal(task)).trespassed == (() if allowed else (name,))
