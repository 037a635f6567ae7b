"""A project's journal is used only if it is the user's own, and is in the project."""

import os
import shutil
from pathlib import Path

import pytest

from orchestrator.core.errors import JournalError
from orchestrator.journal.store import Journal
from tests.support.repositories import git, repository
from tests.support.spending import orchestrate

JOURNAL = Path(".orchestrator/journal.db")
WORKFLOW = "backend: {type: command, argv: [sh, -c, 'echo >> calls; exit 1']}\ntasks: {a: {prompt: x}}"


@pytest.fixture
def author(tmp_path, monkeypatch):
    """A repository with a failed run, whose program leaves the file `calls`."""
    monkeypatch.chdir(repository(tmp_path / "author", {"flow.yaml": WORKFLOW}))
    assert orchestrate("run", "flow.yaml").exit_code == 1
    Path("calls").unlink()
    return Path.cwd()


def publish(author, *names):
    git(author, "add", "-f", *names)
    git(author, "commit", "-qm", "Add state")


def resumes():
    orchestrate("resume", "--retry-failed")
    return Path("calls").exists()


@pytest.fixture(params=[0o022, 0o077])
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.mark.parametrize("command", [("resume", "--retry-failed"), ("run", "flow.yaml"), ("show",)])
def test_a_committed_journal_is_neither_followed_nor_written(author, tmp_path, monkeypatch, umask, command):
    publish(author, JOURNAL)
    git(tmp_path, "clone", "-q", author, "clone")
    monkeypatch.chdir(tmp_path / "clone")

    result = orchestrate(*command)

    assert (result.exit_code, "git tracks it" in result.stderr) == (2, True)
    assert git(".", "status", "--porcelain", "--ignored") == ""


def test_the_users_own_resumes_after_a_backup_that_lost_its_mode(author, monkeypatch):
    monkeypatch.chdir(author)
    JOURNAL.chmod(0o644)
    assert resumes()


@pytest.mark.parametrize("side", ["-wal", "-shm", "-journal"])
def test_a_committed_side_file_is_not_replayed_into_a_new_journal(tmp_path, side):
    repository(tmp_path, {f"{JOURNAL}{side}": "pages"})
    with pytest.raises(JournalError, match="git tracks it"):
        Journal(JOURNAL, create=True)
    assert not JOURNAL.exists()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_the_users_own_resumes_in_a_project_that_was_moved_or_copied(author, tmp_path, monkeypatch, carry):
    monkeypatch.chdir(carry(author, tmp_path / "elsewhere"))
    monkeypatch.setenv("HOME", str(tmp_path / "another-home"))
    assert resumes()


@pytest.mark.parametrize("name", ["", "journal.db", "journal.db-wal", "journal.db-shm", "journal.db-journal"])
def test_no_link_takes_the_journal_out_of_the_project(tmp_path_factory, name):
    outside, link = tmp_path_factory.mktemp("outside"), JOURNAL.parent / name
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(outside / name)
    with pytest.raises(JournalError, match="symbolic link"):
        Journal(JOURNAL, create=True)
    assert list(outside.iterdir()) == []


def test_a_linked_gitignore_is_replaced_and_a_linked_lock_is_not_followed(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "notes").write_text("mine")
    JOURNAL.parent.mkdir()
    JOURNAL.with_name(".gitignore").symlink_to(outside / "notes")
    JOURNAL.with_name("journal.db.one.lock").symlink_to(outside / "lock")
    with Journal(JOURNAL, create=True) as journal, pytest.raises(JournalError):
        journal.begin("one", "a run")
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"notes": "mine"}
    assert JOURNAL.with_name(".gitignore").read_text() == "*\n"


def test_a_link_within_the_project_works_and_keeps_that_folders_gitignore():
    Path("state").mkdir()
    Path("state/.gitignore").write_text("*.db\n")
    JOURNAL.parent.symlink_to("state")
    for create in (True, False):
        with Journal(JOURNAL, create) as journal:
            assert journal.runs() == []
    assert (Path("state/journal.db").exists(), Path("state/.gitignore").read_text()) == (True, "*.db\n")


def test_a_link_in_the_home_folder_is_the_users_own(tmp_path):
    (Path.home() / JOURNAL.parent).symlink_to(tmp_path)
    with Journal(Path.home() / JOURNAL, create=True):
        assert (tmp_path / JOURNAL.name).exists()
