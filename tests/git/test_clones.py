"""A tree has what the checkout has, and shares nothing with it."""

import json
import shutil

import pytest

from orchestrator.git.pool import Worktrees
from orchestrator.git.run_branch import Branch
from tests.git.steps import BRANCH, FILES, TASK, attempt, kept, land, seen_by_checks, shell
from tests.support.repositories import belongings, commit, git, repository, worktree_count, write


async def test_stash_refs_settings_and_hooks_are_the_trees_own(repo, trees):
    write(repo, {"a.txt": "draft"})
    git(repo, "stash", "-q")
    git(repo, "tag", "v1")
    git(repo, "config", "shop.colour", 'a "b" \\ c')
    before = belongings(repo)
    script = "git stash pop || true; git tag -d v1; git branch -D main; git config shop.colour red; echo 1 > new"
    work = await attempt(trees, f"{script}; echo false > $(git rev-parse --git-path hooks)/pre-commit")
    assert work.files == (("new", "added"),)
    seen = await seen_by_checks(trees, work, "git describe --tags --abbrev=0; git config shop.colour; ls .git/hooks")
    assert seen == 'v1\na "b" \\ c'
    assert (belongings(repo), git(repo, "tag"), (repo / ".git/hooks/pre-commit").exists()) == (before, "v1", False)


@pytest.mark.parametrize("folder", [".git/hooks", ".husky/_"])
async def test_the_agents_commits_run_the_users_hooks_with_their_helpers(repo, trees, folder):
    write(
        repo / folder,
        {"pre-commit": '#!/bin/sh\n. "$(dirname "$0")/common"', "common": "echo hooked >&2", ".gitignore": "*"},
    )
    (repo / folder / "pre-commit").chmod(0o755)
    git(repo, "config", "core.hooksPath", str(repo / folder))
    place = await trees.open(TASK, {}, None)
    assert await shell(place, "git commit -qm mine --allow-empty 2>&1") == "hooked"
    assert (await trees.seal(TASK)).files == ()


@pytest.mark.parametrize(
    ("program", "start"), [("git-crypt", ["crypt", "init"]), ("git-lfs", ["lfs", "install", "--local"])]
)
async def test_filtered_files_are_plain_in_the_tree_and_filtered_in_the_commit(repo, trees, program, start):
    if not shutil.which(program):
        pytest.skip(f"run .ci/tools/git-filters to install {program}")
    git(repo, *start)
    commit(repo, {".gitattributes": f"*.conf filter={'lfs' if 'lfs' in start else program}", "a.conf": "blue"})
    await land(trees, "rm a.conf; git checkout a.conf; echo green >> a.conf; git commit -qam mine")
    assert b"green" not in Branch(str(repo), "r1").git.run_for_bytes("cat-file", "blob", f"{BRANCH}:a.conf")[1]
    await trees.finish()
    git(repo, "merge", "-q", BRANCH)
    assert (repo / "a.conf").read_text() == "bluegreen\n"


async def test_a_sparse_partial_clone_works_offline(tmp_path):
    remote = repository(tmp_path / "remote", {"app/a": "a", "big/data": "huge"})
    git(remote, "config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "-q", "--filter=blob:none", "--sparse", remote.as_uri(), clone)
    git(clone, "sparse-checkout", "set", "app")
    remote.rename(tmp_path / "away")
    trees = Worktrees(str(clone), "r1")
    work = await attempt(trees, "test ! -e big; echo b > app/a; git commit -qam mine; mkdir new; echo n > new/n")
    assert work.files == (("app/a", "changed"), ("new/n", "added"))
    assert await seen_by_checks(trees, work, "cat app/a new/n; git status --short") == "b\nn"


async def test_a_tree_made_with_git_worktree_by_a_killed_run_is_saved_and_removed(repo, trees):
    folder, head = Branch(str(repo), "r1").folder.path / "1", git(repo, "rev-parse", "HEAD")
    git(repo, "worktree", "add", "-q", "--detach", folder / "tree/repo")
    shutil.copy(repo / ".git/worktrees/repo/index", folder)
    lease = {"task": "fix", "base": head, "start": head, "heads": {}, "prepared": {}}
    write(folder, {"lease": json.dumps(lease | {"borrowed_folders": [], "borrowed": []}), "tree/repo/a.txt": "unsaved"})
    await trees.open(TASK, {}, None)
    assert (kept(repo), worktree_count(repo)) == ([FILES | {"a.txt": "unsaved"}], 1)
