"""A pause on old failures, where each step falls to a worker with a tree of its own."""

from tests.support.repositories import files_at, git, repository, run_branches


def test_accepted_old_failures_let_the_kept_work_be_merged(project, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    checks = [{"command": "test -e a.txt"}, {"command": "test -e server"}]
    project = project({"a": {"prompt": "do:edit", "workspace": "worktree", "checks": checks}})
    repository(project.folder, {"base.txt": "base"})
    assert project.run("--remote", tmp_path / "remote.git")["code"] == 3
    project.command("approve", project.run_id, "a")

    task = project.resume()["tasks"]["a"]

    assert (task["status"], task["verified"], len(task["attempts"])) == ("succeeded", False, 2)
    assert files_at(project.folder, run_branches(project.folder)[0])["a.txt"].startswith("sonnet")
