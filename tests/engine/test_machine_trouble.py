"""Trouble on this machine fails no task, climbs no rung and has no reply paid for again."""

import json
import os
import shutil
import signal
import subprocess
import time
from itertools import count
from pathlib import Path

import anyio
import pytest
from msgspec.structs import replace

from orchestrator import Task
from tests.support.editor import Editor, orchestrator_in, stored_files, writes
from tests.support.programs import ORCHESTRATE, environment, start, until
from tests.support.repositories import commit, files_at, git, repository, run_branches
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sizes import slow
from tests.support.small_disk import small_disk

pytestmark = slow

TASK = Task("fix", prompt="Write it", ladder=["small", "large"], checks=[{"command": "test -s work"}])


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"README": ""})


@pytest.fixture
def disk(tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def trees_disk(disk, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(disk.path / "state"))
    return disk


async def assert_resumes(repo, editor, calls, task=TASK):
    run = await orchestrator_in(repo, editor).resume([task])
    assert run.status == "succeeded", (run.reason, run.tasks["fix"].reason)
    assert [each.model for each in editor.tries] == ["small"] * calls
    assert files_at(repo, run.tasks["fix"].branch)["work"] == "work"
    assert stored_files() == []
    return run


@pytest.mark.parametrize("variable", ["XDG_STATE_HOME", "TMPDIR"])
async def test_no_call_starts_on_a_full_disk(repo, disk, monkeypatch, variable):
    monkeypatch.setenv(variable, str(disk.path))
    disk.fill()
    editor = Editor(writes("work"))
    run = await orchestrator_in(repo, editor).run([TASK])
    assert (run.status, editor.tries) == ("paused", [])
    assert "Free some space" in run.reason
    disk.free()
    await assert_resumes(repo, editor, 1)
    assert not editor.tries[0].call.interrupted


@pytest.mark.parametrize("full", ["trees", "repository and journal"])
async def test_a_reply_whose_edits_cannot_be_committed_is_kept_over_several_resumes(tmp_path, disk, monkeypatch, full):
    monkeypatch.setenv("XDG_STATE_HOME", str((disk.path if full == "trees" else tmp_path) / "state"))
    repo = repository((tmp_path if full == "trees" else disk.path) / "repo", {"README": ""})

    async def fill(call):
        await anyio.to_thread.run_sync(until, (repo / ".orchestrator/journal.db.reserve").exists)
        disk.fill()

    editor = Editor(writes("work", fill))
    assert (await orchestrator_in(repo, editor).run([TASK])).status == "paused"
    if full == "trees":
        disk.fill()
        assert (await orchestrator_in(repo, editor).resume([TASK])).status == "paused"
    disk.free()
    run = await assert_resumes(repo, editor, 1)
    assert (run.tasks["fix"].verified, run.cost_usd) == (True, 0.01)


async def test_a_run_outlasts_a_disk_that_is_full_for_a_moment(disk):
    def hear(event):
        if event.event == "notice" and "holds the journal" in event.reason:
            disk.free()

    repo, editor = repository(disk.path / "repo", {"README": ""}), Editor(writes("work", lambda call: disk.fill()))
    run = await orchestrator_in(repo, editor, outlast=300, subscribers=[hear]).run([TASK])
    assert (run.status, len(editor.tries)) == ("succeeded", 1)


async def test_a_kept_reply_is_still_held_to_protected_paths(repo, trees_disk):
    editor = Editor(writes("README", lambda call: trees_disk.fill()), writes("work"))
    task = replace(TASK, protected=["README"])
    await orchestrator_in(repo, editor).run([task])
    trees_disk.free()
    run = await orchestrator_in(repo, editor).resume([task])
    assert run.tasks["fix"].attempts[0].reason == "changed protected paths: README"


async def test_if_the_kept_tree_is_deleted_the_attempt_is_made_again(repo, trees_disk):
    editor = Editor(writes("work", lambda call: trees_disk.fill()), writes("work"))
    await orchestrator_in(repo, editor).run([TASK])
    trees_disk.free()
    shutil.rmtree(trees_disk.path / "state")
    await assert_resumes(repo, editor, 2)


@pytest.mark.parametrize("ending", [ValueError("it crashed"), "All done", "VERDICT: INCONCLUSIVE"])
async def test_an_agent_that_met_a_full_disk_goes_on_at_its_rung(repo, trees_disk, ending):
    editor = Editor(writes("half", lambda call: trees_disk.fill() or ending), writes("work"))
    await orchestrator_in(repo, editor).run([TASK])
    trees_disk.free()
    await assert_resumes(repo, editor, 2)
    assert "half" in editor.tries[1].files


@pytest.mark.parametrize("key", ["checks", "setup"])
async def test_a_command_that_runs_out_of_room_and_cleans_up_buys_no_larger_model(repo, trees_disk, tmp_path, key):
    line = f"test ! -e work -o -e {tmp_path}/modest || head -c 99M /dev/zero > big || {{ rm big; exit 1; }}"
    task = replace(TASK, **{key: [{"command": line}] if key == "checks" else line})
    editor = Editor(writes("work"))
    assert (await orchestrator_in(repo, editor).run([task])).status == "paused"
    (tmp_path / "modest").touch()
    await assert_resumes(repo, editor, 1, task)


async def test_a_check_that_names_a_shortage_is_repeated_once_and_then_believed(repo, tmp_path):
    line = f"test -e work || exit 0; echo >> {tmp_path}/runs; echo 'Too many open files'; exit 1"
    task = replace(TASK, ladder=["small"], workspace="shared", checks=[{"command": line}])
    run = await orchestrator_in(repo, Editor(writes("work")), escalate=False).run([task])
    assert (run.status, (tmp_path / "runs").read_text()) == ("failed", "\n\n")


async def test_a_merge_waits_while_the_branch_is_checked_out_and_keeps_what_the_user_commits(repo):
    def hear(event):
        if event.event == "notice" and "is checked out" in event.reason:
            commit(repo, {"by-hand": ""})
            git(repo, "switch", "-q", "main")

    editor = Editor(writes("earlier"), writes("work", lambda call: git(repo, "switch", "-q", *run_branches(repo))))
    tasks = [Task("earlier"), replace(TASK, needs=["earlier"])]
    run = await orchestrator_in(repo, editor, outlast=300, subscribers=[hear]).run(tasks)
    assert (run.status, len(editor.tries)) == ("succeeded", 2)
    assert [*files_at(repo, *run_branches(repo))] == ["README", "by-hand", "earlier", "work"]


async def test_a_lock_on_the_branch_pauses_the_run_until_it_is_stale(repo):
    def lock(call):
        [run] = (repo / ".git/refs/orchestrator").iterdir()
        (repo / f".git/refs/heads/orchestrator-{run.name}.lock").touch()

    editor = Editor(writes("work", lock))
    run = await orchestrator_in(repo, editor).run([TASK])
    [file] = repo.glob(".git/refs/heads/*.lock")
    assert (run.status, str(file) in run.reason) == ("paused", True)
    os.utime(file, (0, 0))
    await assert_resumes(repo, editor, 1)


async def test_a_project_that_is_moved_during_a_call_resumes_with_no_call(repo, tmp_path):
    editor = Editor(writes("work", lambda call: repo.rename(tmp_path / "moved") and None))
    run = await orchestrator_in(repo, editor, outlast=300).run([TASK])
    assert "If it was moved" in run.reason
    await assert_resumes(tmp_path / "moved", editor, 1)


async def test_a_project_that_is_moved_before_any_one_git_command_fails_no_task(tmp_path, monkeypatch):
    # The second to end is checked again on the merged tree.
    tasks = [replace(TASK, name=name, checks=[{"command": f"test -s {name}"}]) for name in "ab"]
    really_run = subprocess.run

    def run_or_move(argv, **options):
        if editor.tries and next(commands) == moment:
            repo.rename(moved)
        return really_run(argv, **options)

    for moment in count():
        repo, moved = repository(tmp_path / f"repo-{moment}", {"README": ""}), tmp_path / f"moved-{moment}"
        editor, commands = Editor(lambda call: writes(call.task)(call)), count()
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "run", run_or_move)
            run = await orchestrator_in(repo, editor).run(tasks)
        if not moved.exists():
            break
        if run.status != "succeeded":
            run = await orchestrator_in(moved, editor).resume(tasks)
        assert [(each.status, each.verified) for each in run.tasks.values()] == [("succeeded", True)] * 2, (
            moment,
            run.tasks,
        )
        assert [each.model for each in editor.tries] == ["small"] * 2, moment
    assert moment > 10


def flow(agent, task, **keys):
    (path := agent.folder / "flow.yaml").write_text(
        json.dumps({"backend": agent.backend, "tasks": {"t": task}, **keys})
    )
    return path


@pytest.mark.parametrize("limit", ["-Sn 30", "-n 48"])
def test_few_file_descriptors_only_slow_a_run(repo, tmp_path, limit):
    agent = ScriptedAgent(tmp_path / "agent", 'touch "$ORCHESTRATOR_TASK"; sleep 0.2')
    task = {"for_each": [*range(12)], "prompt": "Go", "workspace": "worktree", "checks": [{"command": "true"}]}
    argv = ["bash", "-c", f'ulimit {limit}; exec "$@"', "-", ORCHESTRATE, "run", flow(agent, task, concurrency=12)]
    done = subprocess.run(argv, cwd=repo, env=environment(), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert (len(agent.calls()), len(files_at(repo, *run_branches(repo)))) == (12, 13)
    assert "-S" not in limit or "waiting" not in done.stderr


@pytest.mark.parametrize("during", ["call", "check"])
def test_time_spent_stopped_counts_against_no_timeout(repo, tmp_path, during):
    wait = f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    agent = ScriptedAgent(tmp_path / "agent", wait if during == "call" else "")
    check = {"command": wait, "timeout": 4}
    task = {"timeout": 4} if during == "call" else {"workspace": "worktree", "checks": [check]}
    with start("run", flow(agent, {"prompt": "Go", **task}), cwd=repo) as process:
        until((tmp_path / "begun").exists)
        process.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        Path(tmp_path, "go").touch()
        errors = process.communicate()[1]
    assert (process.returncode, len(agent.calls())) == (0, 1), errors
