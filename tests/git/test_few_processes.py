"""Git is asked as little as possible, and the answers are those that it would have given."""

import pytest

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git
from orchestrator.git.commits import Commits
from orchestrator.git.files import delete_large
from tests.git.steps import TASK, attempt, passes, seen_by_checks, shell
from tests.support.repositories import git, repository, write


@pytest.fixture
def started(monkeypatch):
    commands, run = [], Git.run_for_bytes
    monkeypatch.setattr(Git, "run_for_bytes", lambda git, *a, **k: commands.append(a[0]) or run(git, *a, **k))
    return commands


async def test_a_further_attempt_starts_few_git_processes(trees, started):
    for number in range(2):
        started.clear()
        work = await attempt(trees, f"echo {number} > a.txt")
        await trees.enter(TASK, {}, work)
        assert (await trees.merge(TASK, {}, work, passes)).verdict == "PASS"
    assert len(started) <= 16, started


def test_many_files_are_read_at_once_and_through_their_filters(tmp_path, started):
    files = {".gitattributes": "*.bat text eol=crlf\n", "run.bat": "a\nb\n", "empty": "", "two\n lines": "x", "é": "\n"}
    repo = repository(tmp_path / "repo", files)
    found = Commits(Git(repo)).read(git(repo, "rev-parse", "HEAD"), ["é", "gone", "run.bat", "empty", "two\n lines"])
    assert found == {"é": b"\n", "gone": None, "run.bat": b"a\r\nb\r\n", "empty": b"", "two\n lines": b"x"}
    assert started == ["ls-tree", "cat-file"]


async def test_checks_borrow_what_their_attempt_did_and_the_next_attempt_looks_again(repo, trees):
    task = Task("fix", borrow=["notes"])
    write(repo, {"notes/one": "1"})
    work = await attempt(trees, "echo 2 > a.txt", task)
    write(repo, {"notes/two": "2"})
    assert await seen_by_checks(trees, work, "echo notes/*", task) == "notes/one"
    assert await shell(await trees.open(task, {}, None), "echo notes/*") == "notes/one notes/two"


def test_a_large_folder_is_deleted_without_what_its_links_lead_to(tmp_path):
    write(tmp_path, {"outside/inner/kept": "x", **{f"tree/{n}/lib/i.js": "" for n in range(40)}})
    for n in range(40):
        (tmp_path / f"tree/{n}/link").symlink_to(tmp_path / "outside")
    (tmp_path / "tree/7").chmod(0o500)
    (tmp_path / "link").symlink_to(tmp_path / "outside")
    delete_large(tmp_path / "tree")
    delete_large(tmp_path / "link")
    assert not (tmp_path / "tree").exists() and not (tmp_path / "link").is_symlink()
    assert (tmp_path / "outside/inner/kept").exists()
