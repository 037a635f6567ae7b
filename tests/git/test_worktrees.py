import os
import subprocess
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core.errors import CallError, InputError, MachineError
from orchestrator.core.findings import Finding
from orchestrator.core.tasks import Check, Task
from orchestrator.git.pool import Worktrees
from orchestrator.git.repository import check_repository, in_repository, prune_worktrees
from tests.git.steps import BRANCH, FILES, OTHER, TASK, attempt, kept, land, passes, shell
from tests.support.repositories import (
    belongings,
    commit,
    files_at,
    git,
    make_dirty,
    repository,
    run_branches,
    worktree_count,
    write,
)
from tests.support.sizes import scaled


async def test_the_branch_holds_only_accepted_work_and_rejected_work_stays_reachable(repo, trees):
    rejected = await attempt(trees, "echo wrong > a.txt; echo x > junk")
    await land(trees, "echo right > a.txt")
    lines = await trees.finish()
    git(repo, "gc", "-q", "--prune=now")

    assert "+wrong" in rejected.diff
    assert files_at(repo, BRANCH) == FILES | {"a.txt": "right"}
    assert git(repo, "log", "--format=%s", f"main..{BRANCH}") == "fix: Mend the thing"
    assert FILES | {"a.txt": "wrong", "junk": "x"} in kept(repo)
    assert lines == [f"The run's work is on the branch {BRANCH}. To take it: git merge {BRANCH}"]
    assert worktree_count(repo) == 1


async def test_trees_are_private_and_outside_the_repository_even_if_it_is_the_home_folder(repo, monkeypatch):
    for home in (os.environ["HOME"], str(repo)):
        monkeypatch.setenv("HOME", home)
        trees = Worktrees(str(repo), "r1")
        cwd = Path((await trees.open(TASK, {}, None)).cwd)
        assert not cwd.is_relative_to(repo)
        assert cwd.parents[4].stat().st_mode & 0o077 == 0
        await trees.finish()
        assert not cwd.parents[2].exists()


@pytest.mark.parametrize(
    "script",
    [
        "git add -A; git commit -qm mine",
        "git checkout -qb topic; git add -A; git commit -qm mine",
        "git checkout -q spare; git add -A; git commit -qm mine",
        "git checkout -q --orphan fresh",
        "git update-index --assume-unchanged a.txt",
        "touch $(git rev-parse --git-dir)/index.lock",
        "echo broken > $(git rev-parse --git-dir)/index",
        "rm -r .git",
        "git init -q new",
    ],
)
async def test_what_the_agent_does_with_git_changes_neither_its_work_nor_the_users_things(repo, trees, script):
    git(repo, "branch", "spare")
    make_dirty(repo, "b.txt")
    before = belongings(repo)

    await land(trees, f"echo edited > a.txt; mkdir new; echo n > new/n; {script}")
    status = await shell(await trees.open(OTHER, {}, None), "git status --short --branch")
    lines = await trees.finish()

    assert files_at(repo, BRANCH) == FILES | {"a.txt": "edited", "new/n": "n"}
    assert status == "## HEAD (no branch)"
    assert belongings(repo) == before
    assert "uncommitted changes were not part of the run" in lines[-1]


async def test_an_agent_cannot_put_rejected_work_on_the_runs_branch(repo, trees):
    await land(trees, "echo one > a.txt")
    await attempt(trees, f"git checkout -qB {BRANCH}; echo bad > b.txt; git commit -qam bad", OTHER)
    assert files_at(repo, BRANCH) == FILES | {"a.txt": "one"}


async def test_the_agents_commit_messages_and_forced_files_are_kept(repo, trees):
    await land(trees, "echo 1 > kept.log; echo 2 > dropped.log; git add -f kept.log; git commit -qm 'Keep a log'")
    assert files_at(repo, BRANCH) == FILES | {"kept.log": "1"}
    assert "- Keep a log" in git(repo, "log", "-1", BRANCH)


async def test_inherited_git_variables_do_not_reach_the_users_index(repo, monkeypatch):
    before = belongings(repo)
    for name, value in {"DIR": repo / ".git", "WORK_TREE": repo, "INDEX_FILE": repo / ".git/index"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(value))
    await land(Worktrees(str(repo), "r1"), "echo new > a.txt; git commit -qam mine")
    assert files_at(repo, BRANCH)["a.txt"] == "new"
    assert belongings(repo) == before


async def test_no_hook_or_signing_program_runs_for_our_commits(repo, trees, tmp_path):
    hooks = ("pre-commit", "post-commit", "post-checkout", "post-merge", "reference-transaction", "post-index-change")
    git(repo, "config", "commit.gpgSign", "true")
    git(repo, "config", "gpg.program", "false")
    write(repo / ".git/hooks", dict.fromkeys(hooks, f"#!/bin/sh\ntouch {tmp_path}/ran; exit 1"))
    first, second = await attempt(trees, "echo 1 > a.txt"), await attempt(trees, "echo 2 > b.txt", OTHER)
    merges = [await trees.merge(OTHER, {}, second, passes), await trees.merge(TASK, {}, first, passes)]
    assert [merge.verdict for merge in merges] == ["PASS"] * 2
    await trees.finish()
    assert not (tmp_path / "ran").exists()


async def test_commits_carry_the_users_identity_where_there_is_one(repo, trees):
    git(repo, "config", "user.name", "Grace")
    git(repo, "config", "user.email", "grace@example.com")
    await land(trees, "echo 1 > a.txt")
    assert git(repo, "log", "-1", "--format=%an %ce", BRANCH) == "Grace grace@example.com"


async def test_a_run_from_a_subfolder_works_in_that_subfolder(repo):
    trees = Worktrees(str(repo / "sub"), "r1")
    work = await attempt(trees, "echo 1 > c.txt; echo 2 > ../a.txt", Task("fix", protected=["c.txt", "a.txt"]))
    assert files_at(repo, work.commit) == FILES | {"sub/c.txt": "1", "a.txt": "2"}
    assert work.trespassed == ("sub/c.txt",)


async def test_a_run_from_a_linked_worktree_starts_from_its_head(repo, tmp_path):
    git(repo, "worktree", "add", "-qb", "side", tmp_path / "side")
    commit(tmp_path / "side", {"side.txt": "s"})
    trees = Worktrees(str(tmp_path / "side"), "r1")
    await land(trees, "cp side.txt a.txt")
    await trees.finish()
    assert files_at(repo, BRANCH)["a.txt"] == "s"
    assert worktree_count(repo) == 2


@pytest.mark.parametrize("pattern", ["tests", "tests/", "tests/**", "**/test_*.py", "*.py"])
@pytest.mark.parametrize("script", ["echo >> tests/test_a.py", "rm -r tests", "git mv tests/test_a.py moved"])
async def test_changing_a_protected_path_is_reported(trees, pattern, script):
    work = await attempt(trees, f"echo 1 > a.txt; {script}", Task("fix", protected=[pattern]))
    assert work.trespassed == ("tests/test_a.py",)


async def test_litter_and_setups_output_are_no_change(repo, trees):
    task = Task("fix", setup="mkdir built; echo 1 > built/x; echo lock > b.txt; rm a.txt; git init -q vendor")
    work = await attempt(trees, "mkdir __pycache__; touch __pycache__/a.pyc; git add a.txt b.txt built __*", task)
    assert (work.diff, work.commit) == ("", work.base)
    assert (await trees.merge(task, {}, work, passes)).verdict == "PASS"
    assert await trees.finish() == ["No files were changed."]
    assert run_branches(repo) == []


async def test_edits_to_and_beside_setups_output_are_work(repo, trees):
    task = Task("fix", setup="mkdir built; echo 1 > built/x; echo lock > b.txt")
    await land(trees, "echo 2 > built/y; echo more >> b.txt", task)
    assert files_at(repo, BRANCH) == FILES | {"built/y": "2", "b.txt": "lock\nmore"}


async def test_what_checks_leave_is_not_merged_or_saved(repo, trees):
    work = await attempt(trees, "echo 1 > a.txt")
    await shell(await trees.enter(TASK, {}, work), "echo x > report.xml; echo formatted > b.txt")
    await trees.merge(TASK, {}, work, passes)
    await trees.finish()
    assert kept(repo) == [files_at(repo, BRANCH)] == [FILES | {"a.txt": "1"}]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Task("fix", setup="echo no registry >&2; exit 4"), "setup exited with 4: no registry"),
        (Task("fix", setup=["no-such-program"]), "cannot start no-such-program"),
    ],
)
async def test_a_failed_setup_is_a_hard_failure(repo, trees, task, message):
    with pytest.raises(CallError, match=message):
        await trees.open(task, {}, None)
    await trees.finish()
    assert (worktree_count(repo), kept(repo)) == (1, [])


async def test_nothing_of_a_rejected_attempt_reaches_the_next(trees):
    mess = "echo x | tee a.txt new x.log; rm -r sub; chmod +x b.txt; mkdir -p d/e; chmod a-w d; git bisect start"
    await attempt(trees, mess)
    place = await trees.open(TASK, {}, None)
    assert await shell(place, "git status --short --ignored; git bisect log 2>/dev/null || ls -A | xargs") == (
        ".git .gitignore a.txt b.txt sub tests"
    )


async def test_going_on_from_rejected_work_sees_what_was_merged_since_and_lands_as_one_commit(repo, trees):
    rejected = await attempt(trees, "echo half > a.txt")
    await land(trees, "echo other > b.txt", OTHER)
    work = await attempt(trees, "cat b.txt >> a.txt", work=rejected)
    await trees.merge(TASK, {}, work, passes)
    assert files_at(repo, BRANCH) == FILES | {"a.txt": "half\nother", "b.txt": "other"}
    assert git(repo, "rev-list", "--count", f"main..{BRANCH}") == "2"


async def test_checks_run_again_on_the_merged_tree_and_can_refuse_it(repo, trees):
    work = await attempt(trees, "echo mine > a.txt")
    await land(trees, "echo theirs > b.txt", OTHER)

    async def refuses(place):
        return Finding("FLAG", await shell(place, "cat a.txt b.txt"))

    assert await trees.merge(TASK, {}, work, refuses) == Finding("FLAG", "mine\ntheirs")
    assert files_at(repo, BRANCH) == FILES | {"b.txt": "theirs"}


async def test_a_conflict_names_the_files_and_leaves_the_branch_alone(repo, trees):
    work = await attempt(trees, "echo mine > a.txt")
    await land(trees, "echo theirs > a.txt", OTHER)
    finding = await trees.merge(TASK, {}, work, passes)
    assert (finding.verdict, finding.reason) == ("CONFLICT", "merge conflict in a.txt")
    assert files_at(repo, BRANCH)["a.txt"] == "theirs"
    assert f"git show {work.commit[:12]}" in (await trees.finish())[1]


async def test_a_resumed_run_saves_unsealed_work_checks_sealed_work_and_merges_it_once(repo, trees):
    await land(trees, "echo first > first", Task("first"))
    work = await attempt(trees, "echo sealed > a.txt")
    await trees.merge(TASK, {}, work, passes)
    await shell(await trees.open(OTHER, {}, None), "echo unsaved > b.txt")
    tip = git(repo, "rev-parse", BRANCH)
    commit(repo, {"later.txt": "the user went on"})

    resumed = Worktrees(str(repo), "r1")
    assert await shell(await resumed.enter(TASK, {}, work), "cat a.txt first") == "sealed\nfirst"
    assert (await resumed.merge(TASK, {}, work, passes)).verdict == "PASS"
    await resumed.finish()

    assert git(repo, "rev-parse", BRANCH) == tip
    assert "unsaved" in [files["b.txt"] for files in kept(repo)]
    assert worktree_count(repo) == 1


@pytest.mark.parametrize("step", ["close", "finish", "open"])
async def test_work_that_was_never_sealed_is_saved(repo, trees, step):
    await shell(await trees.open(TASK, {}, None), "echo unsaved > new")
    await getattr(trees, step)(*{"close": [TASK], "finish": [], "open": [TASK, {}, None]}[step])
    assert kept(repo) == [FILES | {"new": "unsaved"}]


async def test_the_branch_is_not_moved_under_the_user_and_their_commits_on_it_are_kept(repo, trees):
    await land(trees, "echo 1 > a.txt")
    await trees.finish()
    git(repo, "switch", "-q", BRANCH)
    commit(repo, {"b.txt": "by hand"})
    with pytest.raises(MachineError, match="is checked out in"):
        await land(Worktrees(str(repo), "r1"), "echo 2 > new", OTHER)
    git(repo, "switch", "-q", "main")
    await land(Worktrees(str(repo), "r1"), "echo 2 > new", OTHER)
    assert files_at(repo, BRANCH) == FILES | {"a.txt": "1", "b.txt": "by hand", "new": "2"}


async def test_borrowed_files_are_seen_and_are_no_change_but_new_ones_beside_them_are(repo, trees):
    write(repo, {"sub/c.txt": "uncommitted", "sub/plan.log": "ignored", "private": "not borrowed"})
    task = Task("fix", borrow=["sub"])
    await land(trees, "test ! -e private; cat sub/c.txt sub/plan.log > sub/new.log; echo >> sub/plan.log", task)
    assert files_at(repo, BRANCH) == FILES | {"sub/new.log": "uncommittedignored"}


async def test_two_runs_of_eight_tasks_share_a_repository(repo):
    runs = [Worktrees(str(repo), run) for run in ("r1", "r2")]
    async with anyio.create_task_group() as group:
        for trees in runs:
            for number in range(8):
                script = f"echo {number} > n{number}; git add -A; git commit -qm mine"
                group.start_soon(land, trees, script, Task(f"batch[{number}]", checks=TASK.checks))
    for trees in runs:
        await trees.finish()
    assert [files_at(repo, branch) for branch in run_branches(repo)] == [
        FILES | {f"n{n}": str(n) for n in range(8)}
    ] * 2
    assert worktree_count(repo) == 1


async def test_pruning_drops_attempts_and_stray_trees_but_not_the_branch_or_another_run(repo, trees):
    await land(trees, "echo 1 > a.txt")
    other = Worktrees(str(repo), "r10")
    await attempt(other, "echo 2 > a.txt")
    places = [await run.open(TASK, {}, None) for run in (trees, other)]
    await prune_worktrees(str(repo), "r1")
    assert (kept(repo), run_branches(repo), [Path(p.cwd).exists() for p in places]) == ([], [BRANCH], [False, True])
    assert git(repo, "for-each-ref", "refs/orchestrator/r10/attempts")


async def test_a_huge_diff_is_cut_and_names_need_not_be_text(trees):
    work = await attempt(trees, r"""seq 100000 > big; printf '\377' > "$(printf 'z\377\n x')" """)
    assert len(work.diff.encode()) < 9000


EDITS = st.sampled_from(
    [
        "rm -rf {0}; echo file > {0}",
        "rm -rf {0}; mkdir {0}; echo inner > {0}/c.txt",
        "rm -rf {0}; ln -s tests {0}",
        "rm -rf {0}",
        "chmod +x {0} || true",
        "git add -A; git commit -q --allow-empty -m step",
    ]
).flatmap(lambda edit: st.sampled_from(["a.txt", "sub", "'odd *name'"]).map(edit.format))


@settings(max_examples=scaled(15))
@given(st.lists(EDITS, max_size=5))
def test_a_sealed_commit_is_exactly_what_the_agent_left(tmp_path_factory, edits):
    listing = "find . -name .git -prune -o ! -type d -exec ls -ld {} + | cut -c1,4,11- | awk '{print $1,$5,$9,$10,$11}'"
    repo = repository(tmp_path_factory.mktemp("repo"), FILES)

    async def run():
        trees = Worktrees(str(repo), "r1")
        left = await shell(await trees.open(TASK, {}, None), "; ".join([*edits, listing]))
        work = await trees.seal(TASK)
        await attempt(trees, "true")
        assert await shell(await trees.enter(TASK, {}, work), listing) == left

    anyio.run(run)


def test_a_repository_that_cannot_have_worktrees_is_refused_with_the_fix(tmp_path, repo):
    assert in_repository(str(repo / "sub"))
    assert not in_repository(str(tmp_path))
    with pytest.raises(InputError, match="workspace: shared"):
        check_repository(str(tmp_path), [TASK])
    subprocess.run(["git", "init", "-q", tmp_path / "empty"], check=True)
    with pytest.raises(InputError, match="has none"):
        check_repository(str(tmp_path / "empty"), [TASK])
    for task in (Task("fix", protected=["../elsewhere"]), Task("fix", borrow=["../elsewhere"])):
        with pytest.raises(InputError, match="outside"):
            check_repository(str(repo), [task])


def test_a_protected_path_that_matches_nothing_is_warned_of(repo):
    warnings = check_repository(str(repo), [Task("fix", protected=["test", "tests"])])
    assert warnings == ["the protected path 'test' matches no committed file"]


def test_a_folder_with_nothing_committed_is_warned_of(repo):
    write(repo, {"project/a.py": ""})
    [warning] = check_repository(str(repo / "project"), [TASK])
    assert "nothing in this folder is committed" in warning


def test_a_check_that_names_the_checkouts_files_is_refused(repo, tmp_path):
    (tmp_path / "link").symlink_to(repo)
    for command in (f"cd {repo} && make", ["pytest", f"--rootdir={repo}/tests"], f"cat '{tmp_path}/link/a.txt'"):
        with pytest.raises(InputError, match="would test your checkout"):
            check_repository(str(repo), [Task("fix", checks=[Check(command=command)])])
    assert (
        check_repository(str(repo), [Task("fix", checks=[Check(command=f"{repo}/.venv/bin/pytest /dev/null")])]) == []
    )


async def test_a_tree_whose_edits_cannot_be_saved_is_left_in_place_and_named(repo, trees):
    place = await trees.open(TASK, {}, None)
    await shell(place, "echo '* filter=broken' > .gitattributes; echo unsaved > new")
    git(repo, "config", "filter.broken.required", "true")
    await trees.close(TASK)
    assert f"the worktree {place.cwd} is left in place" in (await trees.finish())[-1]
    assert Path(place.cwd, "new").exists()


async def test_setup_can_fill_submodules_for_one_attempt_after_another(repo, trees, tmp_path):
    allowed = ["-c", "protocol.file.allow=always", "submodule"]
    git(repo, *allowed, "add", repository(tmp_path / "library", {"lib.txt": "lib"}))
    git(repo, "commit", "-qm", "Add a submodule")
    git(repo, "submodule", "deinit", "-q", "library")
    assert "are empty" in check_repository(str(repo), [TASK])[0]
    before = belongings(repo)
    task = Task("fix", setup=["git", *allowed, "update", "--init"])
    await attempt(trees, "echo wrong > library/lib.txt", task)
    await land(trees, "cp library/lib.txt a.txt", task)
    await trees.finish()
    assert git(repo, "show", f"{BRANCH}:a.txt") == "lib"
    assert belongings(repo) == before
