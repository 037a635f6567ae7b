"""Worktree tasks on workers that share nothing with the client but a git remote."""

import pytest

from tests.support.programs import until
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


def test_each_task_gets_its_branch_on_the_remote_and_at_home_and_again_when_it_is_redone(project, remote):
    fix = editing(for_each=[12, 15], branch="fix/{{ item }}")
    project = project({"fix": fix})
    repository(project.folder, {"base.txt": "base"})
    assert project.run("--remote", remote)["tasks"]["fix[1]"]["branch"] == "fix/15"
    project.write({"fix": fix | {"prompt": "do:edit again"}})
    assert project.resume()["code"] == 0

    for folder in (project.folder, remote):
        assert files_at(folder, "fix/15") == {"base.txt": "base", "fix[1].txt": "haiku base.txt"}
        assert git(folder, "rev-list", "--count", "fix/15") == "2"
    assert git(remote, "rev-parse", "fix/12") == git(project.folder, "rev-parse", "fix/12")
    git(project.folder, "branch", "-D", "fix/12", "fix/15")
    assert (
        "clashes with the branch fix/12 of"
        in project.command("run", "flow.yaml", *project.flags, "--remote", remote).stderr
    )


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


@pytest.mark.parametrize("cut", ["stop", "kill"])
def test_another_worker_goes_on_from_the_edits_of_a_call_that_was_cut_short(cluster, project, remote, cut):
    first = cluster.start_worker(queue=cut)
    project = project({"a": editing("half,hold,edit")}, env={"TEMPORAL_TASK_QUEUE": cut})
    repository(project.folder, {"base.txt": "base"})
    client = project.begin("--remote", remote)
    until(lambda: [*cluster.folder.glob(".local/state/orchestrator/worktrees/*/*/*/tree/*/half.txt")], 60)
    if cut == "kill":
        first.kill()
        first.wait()
        first = cluster.spawn(first.args, first.folder, "Taking", TEMPORAL_TASK_QUEUE=cut)
    project.command("stop", "--now")
    project.finish(client)
    until(lambda: "unfinished" in git(remote, "for-each-ref"), 60)
    first.kill()
    cluster.start_worker(queue=cut)
    project.touch("go")

    assert project.resume()["code"] == 0
    assert files_at(project.folder, run_branches(project.folder)[0])["a.txt"] == "haiku base.txt half.txt"
    assert "unfinished" not in git(remote, "for-each-ref")
