"""A call that is cut short goes on from its edits, in the same folders. No other call does."""

import shutil
from pathlib import Path

import anyio
import pytest
from msgspec.structs import replace

from orchestrator import AccountError, Reply, Task, TransientError
from orchestrator.core.errors import ShareSpentError
from tests.support.editor import Editor, orchestrator_in, stored_files, writes
from tests.support.programs import orchestrate
from tests.support.repositories import commit, files_at, git, repository, run_branches
from tests.support.sizes import slow

TASK = Task("fix", prompt="Write both halves", ladder=["small", "large"], checks=[{"files": ["second"]}])
LIMIT = AccountError("usage limit")


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"README": "", "old/file": "", ".gitignore": "gen/"})


def assert_went_on(editor):
    first, second = editor.tries[-2:]
    assert (first.call.interrupted, second.call.interrupted) == (False, True)
    assert (second.call.cwd, second.call.state_dir, second.mode) == (first.call.cwd, first.call.state_dir, 0o700)
    assert second.notes == ["first"]
    assert stored_files() == []


@pytest.mark.parametrize(
    "cut", [TransientError("529"), LIMIT, ShareSpentError("spent", spent=Reply(cost_usd=1)), OSError(24, "EMFILE")]
)
async def test_the_next_try_has_the_edits_and_the_folders_of_the_one_before(repo, cut):
    editor = Editor(writes("first", cut), writes("second"))
    budget = 1 if isinstance(cut, ShareSpentError) else None
    run = await orchestrator_in(repo, editor, budget_usd=budget).run([TASK])
    assert (run.status == "succeeded") == isinstance(cut, TransientError)
    run = await orchestrator_in(repo, editor, budget_usd=budget and 10).resume([TASK])

    assert_went_on(editor)
    assert [attempt.model for attempt in run.tasks["fix"].attempts] == ["small"]
    assert {"first", "second"} < files_at(repo, *run_branches(repo)).keys()
    assert "unfinished" not in git(repo, "for-each-ref")


async def test_after_stop_now_the_edits_go_onto_the_branch_as_it_has_become(repo):
    async def halt(call):
        shutil.rmtree(Path(call.cwd, "old"))
        Path(call.cwd, "old").write_text("now a file")
        Path(call.cwd, "gen").mkdir()
        Path(call.cwd, "gen/code.py").write_text("ignored source")
        handle.stop(now=True)
        await anyio.sleep_forever()

    editor = Editor(writes("earlier"), writes("first", halt), writes("second"))
    # It would fail on the half-made edits.
    tasks = [Task("earlier"), replace(TASK, needs=["earlier"], setup="test ! -e first -o -e second")]
    handle = orchestrator_in(repo, editor).start(tasks)
    await handle
    git(repo, "switch", "-q", *run_branches(repo))
    commit(repo, {"by-hand": ""})
    git(repo, "switch", "-q", "main")
    await orchestrator_in(repo, editor).resume(tasks)

    assert_went_on(editor)
    assert editor.tries[-1].files == ["README", "by-hand", "earlier", "first", "gen", "old"]
    files = files_at(repo, *run_branches(repo))
    assert (files["old"], files["gen/code.py"]) == ("now a file", "ignored source")


async def test_a_moved_project_keeps_the_paths_and_a_copy_does_not_take_them(repo, tmp_path):
    editor = Editor(writes("first", LIMIT), writes("second"))
    await orchestrator_in(repo, editor).run([TASK])
    copy, in_copy = shutil.copytree(repo, tmp_path / "copy"), Editor(lambda call: LIMIT)
    await orchestrator_in(copy, in_copy).resume([TASK])
    assert in_copy.tries[0].call.cwd != editor.tries[0].call.cwd

    await orchestrator_in(repo.rename(tmp_path / "renamed"), editor).resume([TASK])
    assert editor.tries[1].call.cwd == editor.tries[0].call.cwd
    assert "first" in editor.tries[1].files


@pytest.mark.parametrize("workspace", ["worktree", "shared"])
async def test_a_checker_has_a_folder_of_its_own_for_all_its_tries(repo, workspace):
    editor = Editor(writes("work"), writes("first", LIMIT), lambda call: "VERDICT: PASS")
    task = replace(TASK, workspace=workspace, checks=[{"agent": "default"}])
    await orchestrator_in(repo, editor).run([task])
    assert (await orchestrator_in(repo, editor).resume([task])).status == "succeeded"
    assert_went_on(editor)
    assert editor.tries[1].notes == []


async def test_without_a_journal_tries_share_a_folder_that_goes_with_the_run(repo):
    editor = Editor(writes("first", TransientError("529")), lambda call: LIMIT)
    await orchestrator_in(repo, editor, journal=None).run([TASK])
    assert_went_on(editor)


@pytest.mark.parametrize("other", ["changed", "retried", "next rung"])
async def test_another_call_starts_afresh(repo, other):
    ending = {"changed": LIMIT, "retried": ValueError("crash"), "next rung": "VERDICT: FLAG"}[other]
    editor = Editor(writes("first", TransientError("529")), lambda call: ending, writes("second"))
    await orchestrator_in(repo, editor).run([TASK])
    task = replace(TASK, prompt="Something else") if other == "changed" else TASK
    await orchestrator_in(repo, editor).resume([task], retry_failed=True)

    last = editor.tries[2]
    assert (last.call.interrupted, last.files, last.notes) == (False, ["README", "old"], [])
    assert stored_files() == []


@slow
async def test_prune_removes_what_was_kept_and_can_be_repeated_after_a_failure(repo):
    run = await orchestrator_in(repo, Editor(writes("first", LIMIT))).run([TASK])
    assert stored_files()
    (lock := repo / ".git/packed-refs.lock").touch()
    assert "packed-refs.lock" in orchestrate("prune", run.run, cwd=repo).stderr
    lock.unlink()

    assert orchestrate("prune", run.run, cwd=repo).returncode == 0
    assert (stored_files(), git(repo, "for-each-ref", "refs/orchestrator")) == ([], "")


async def test_a_resume_that_makes_no_call_does_not_say_that_the_kept_edits_are_gone(repo):
    editor = Editor(writes("first", ShareSpentError("spent", spent=Reply(cost_usd=1))))
    await orchestrator_in(repo, editor, budget_usd=1).run([TASK])
    run = await orchestrator_in(repo, editor, budget_usd=1).resume([TASK])

    [note] = run.notes
    assert note.startswith("Nothing is merged. For the edits of earlier tries: git ")
    assert "first" in files_at(repo, git(repo, *note.partition(": git ")[2].split()).split()[0])
