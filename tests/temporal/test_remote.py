"""Worktree tasks on workers that share nothing with the client but a git remote."""

import pytest

from tests.support.repositories import files_at, git, repository, run_branches, worktree_count


def editing(script="edit", **more):
    return {"prompt": f"do:{script}", "workspace": "worktree", **more}


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    return tmp_path / "remote.git"


def test_accepted_work_reaches_the_client_through_the_remote(cluster, project, remote):
    project = project(
        {
            "a": editing(checks=[{"command": ["grep", "sonnet", "a.txt"]}]),
            "b": editing(checks=[{"files": ["b.txt"]}]),
            "c": editing(needs=["a", "b"]),
            "idle": editing("ok", checks=[{"files": ["base.txt"]}]),
            "rejected": editing("edit,never"),
        }
    )
    repository(project.folder, {"base.txt": "base"})
    head = git(project.folder, "rev-parse", "HEAD")

    result = project.run("--remote", remote)

    assert [name for name, task in result["tasks"].items() if task["status"] != "succeeded"] == ["rejected"]
    (branch,) = run_branches(project.folder)
    files = files_at(project.folder, branch)
    assert sorted(files) == ["a.txt", "b.txt", "base.txt", "c.txt"]
    assert files["a.txt"].startswith("sonnet")
    assert files["c.txt"] == "haiku a.txt b.txt base.txt"
    assert f"git merge {branch}" in result["notes"][0]
    assert f"git merge {branch}" in project.command("show").stdout
    assert git(project.folder, "rev-parse", "HEAD") == head
    for worker in cluster.workers:
        assert (worktree_count(worker.folder), git(worker.folder, "for-each-ref")) == (1, "")


def test_work_that_paused_for_a_person_goes_on_from_its_commit_after_a_resume(project, remote):
    project = project({"a": editing("edit,ask")})
    repository(project.folder, {"base.txt": "base"})
    assert project.run("--remote", remote)["code"] == 3
    project.command("approve", project.run_id, "a")

    assert project.resume()["code"] == 0
    assert files_at(project.folder, run_branches(project.folder)[0])["a.txt"] == "haiku a.txt base.txt"


def test_a_worker_that_starts_clears_away_the_tree_of_one_that_was_killed(cluster, project, remote):
    killed = cluster.start_worker(queue="killed")
    project = project({"a": editing("hold")}, env={"TEMPORAL_TASK_QUEUE": "killed"})
    repository(project.folder, {"base.txt": "base"})
    project.begin("--remote", remote)
    project.await_calls(1)
    killed.kill()
    killed.wait()
    [tree] = cluster.folder.glob(".local/state/orchestrator/worktrees/*/*/*/tree")

    cluster.spawn(killed.args, killed.folder, "Taking", TEMPORAL_TASK_QUEUE="unused").kill()
    assert (tree.exists(), git(killed.folder, "for-each-ref")) == (False, "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "task 'a' works in a git worktree, and workers exchange its commits through a remote"),
        (("--remote", "nowhere"), "--remote nowhere: git ls-remote failed"),
        (("--remote", "https://ada:hunter2@127.0.0.1:1/x.git"), "would put a credential into the run's history"),
    ],
)
def test_a_worktree_task_needs_a_remote_that_works(project, options, message):
    project = project({"a": editing()})
    repository(project.folder, {"base.txt": "base"})
    done = project.command("run", "flow.yaml", *project.flags, *options)
    assert (done.returncode, project.events()) == (2, [])
    assert message in done.stderr
