"""`branch`, and the names of commits."""

import subprocess
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from orchestrator import InputError, Task
from orchestrator.git.messages import subject_of
from orchestrator.git.task_branches import branch_name
from tests.git.steps import FILES
from tests.support.editor import Editor, orchestrator_in, writes
from tests.support.repositories import commit, files_at, git, run_branches
from tests.support.sizes import scaled

ISSUES = [{"number": 12, "title": "Refunds round up"}, {"number": 15, "title": "The cart forgets"}]
FIX = Task("fix", prompt="Mend this issue.\n# {{ item.title }}", for_each=ISSUES, branch="fix/{{ item.number }}")


def edit(call):
    Path(call.cwd, "a.txt").write_text(call.prompt)


async def test_each_item_lands_by_itself_on_its_branch(repo):
    run = await orchestrator_in(repo, Editor(edit), concurrency=1).run([FIX])
    for result, issue in zip(run.tasks.values(), ISSUES, strict=True):
        assert (result.branch, result.commit) == (f"fix/{issue['number']}", git(repo, "rev-parse", result.branch))
        assert git(repo, "log", "--format=%s", f"main..{result.branch}") == f"fix: {issue['title']}"
    assert run_branches(repo) == []
    assert "fix/12, fix/15" in run.notes[0]


@pytest.mark.parametrize(
    ("existing", "template", "message"),
    [
        ("fix/15", FIX.branch, r"task 'fix\[1\]': its branch fix/15 clashes with the existing branch fix/15"),
        ("Fix", FIX.branch, "clashes with the existing branch Fix"),
        ("other", "same", r"clashes with that of fix\[0\]"),
        ("other", "fix/{{ '?' }}", "cannot name a branch"),
        ("other", "refs/heads/{{ item.number }}", "cannot name a branch"),
        ("other", "fix/{{ item.nmber }}", "nmber"),
    ],
)
async def test_a_bad_name_is_refused_before_any_call(repo, existing, template, message):
    git(repo, "branch", existing)
    editor = Editor(edit)
    with pytest.raises(InputError, match=message):
        await orchestrator_in(repo, editor).run([replace(FIX, branch=template)])
    assert editor.tries == []


async def test_a_name_from_a_reply_is_refused_before_the_tasks_own_call(repo):
    editor = Editor(lambda call: "main")
    run = await orchestrator_in(repo, editor).run(
        [Task("name"), Task("fix", needs=["name"], branch="{{ needs.name }}")]
    )
    assert ("existing branch main" in run.tasks["fix"].reason, len(editor.tries)) == (True, 1)


async def test_a_name_that_is_taken_during_the_call_costs_neither_side_its_work(repo):
    editor = Editor(writes("work", lambda call: git(repo, "branch", "mine")))
    run = await orchestrator_in(repo, editor).run([Task("fix", branch="mine")])
    assert run.tasks["fix"].branch == "mine-2"
    assert (files_at(repo, "mine"), files_at(repo, "mine-2")) == (FILES, FILES | {"work": "work"})


async def test_redone_work_replaces_the_earlier_unless_the_user_has_added_to_it(repo):
    editor = Editor(edit)
    await orchestrator_in(repo, editor).run([FIX])
    git(repo, "switch", "-q", "fix/15")
    commit(repo, {"by-hand": ""})
    git(repo, "switch", "-q", "main")
    run = await orchestrator_in(repo, editor).resume([replace(FIX, prompt="Again {{ item.number }}")])

    assert git(repo, "log", "--format=%s", "main..fix/12") == "fix: Again 12"
    assert "by-hand" in files_at(repo, "fix/15")
    assert (run.tasks["fix[1]"].status, len(editor.tries)) == ("failed", 3)


async def test_a_task_adds_to_the_branch_of_one_that_it_needs(repo):
    tests = replace(FIX, name="test", prompt="Test {{ item.number }}", needs=["fix"])
    await orchestrator_in(repo, Editor(edit)).run([FIX, tests])
    assert git(repo, "log", "--format=%s", "main..fix/15").splitlines() == ["Test 15", "fix: The cart forgets"]


async def test_commits_and_merges_on_the_runs_branch_name_the_work_and_no_secret(repo, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "deploy-0123456789abcdef")
    task = Task("each", prompt="Rotate {{ item }}", for_each=[secret, "the logs"])
    gate = anyio.Event()

    async def together(call):
        Path(call.cwd, call.task).touch()
        gate.set() if len(editor.tries) == 2 else await gate.wait()

    await orchestrator_in(repo, editor := Editor(together)).run([task])
    subjects = git(repo, "log", "--format=%s", f"main..{run_branches(repo)[0]}").splitlines()
    assert sorted(subjects[1:]) == ["each: Rotate [redacted:DEPLOY_TOKEN]", "each: Rotate the logs"]
    assert subjects[0].startswith("Merge each: Rotate")


def test_a_prompt_that_every_item_shares_gives_way_to_the_agents_summary():
    task = Task("fix", prompt="Mend $ITEM", for_each=[1]).for_item(17, 1)
    assert subject_of(task, task.prompt, "\n## Round\x1b refunds down\nVERDICT: PASS") == "fix: Round refunds down"


PIECES = st.sampled_from([".", "..", "/", ".lock", "@{", "-", " ", "\\", "*", "\n", "é", "x" * 59, "$(a)"])


@settings(max_examples=scaled(100))
@given(st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join))
def test_any_text_gives_a_name_that_git_takes_or_is_refused(text):
    try:
        name = branch_name(text)
    except InputError:
        return
    assert subprocess.run(["git", "check-ref-format", "--branch", name], capture_output=True).returncode == 0
    assert branch_name(name) == name
