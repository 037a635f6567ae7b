"""A task that is done again takes its earlier work off the branch."""

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git
from orchestrator.git.merged_tasks import fingerprint, merged_tasks
from orchestrator.git.pool import Worktrees
from tests.git.steps import BRANCH, FILES, OTHER, land
from tests.support.repositories import commit, files_at, git

CHANGED = Task("fix", prompt="Something else")


def commit_by_hand(repo, files):
    git(repo, "switch", "-q", BRANCH)
    commit(repo, files)
    git(repo, "switch", "-q", "main")


async def test_its_work_and_its_dependants_go_and_other_work_and_the_users_commits_stay(repo, trees):
    await land(trees, "echo wrong > a.txt; echo 1 > wrong; rm b.txt")
    await land(trees, "echo more >> a.txt", Task("next", needs=["fix"]))
    await land(trees, "echo 1 > other", OTHER)
    commit_by_hand(repo, {"mine": "1"})
    await land(Worktrees(str(repo), "r1"), "test ! -e wrong; echo 1 > right", CHANGED)
    assert files_at(repo, BRANCH) == FILES | dict.fromkeys(("other", "mine", "right"), "1")
    assert set(merged_tasks(Git(repo))) == {fingerprint(OTHER), fingerprint(CHANGED)}


async def test_a_file_that_the_user_changed_since_is_kept_and_named(repo, trees):
    await land(trees, "echo wrong > a.txt; echo 1 > wrong")
    commit_by_hand(repo, {"a.txt": "by hand"})
    resumed = Worktrees(str(repo), "r1")
    await resumed.open(CHANGED, {}, None)
    assert files_at(repo, BRANCH) == FILES | {"a.txt": "by hand"}
    assert "could not be withdrawn from a.txt" in (await resumed.finish())[-1]


async def test_an_item_does_not_supersede_the_one_that_had_its_position(repo, trees):
    await land(trees, "echo 1 > old", Task("rows[0]", batch="rows", item="old"))
    await land(Worktrees(str(repo), "r1"), "echo 1 > new", Task("rows[0]", batch="rows", item="new"))
    assert files_at(repo, BRANCH) == FILES | {"old": "1", "new": "1"}


async def test_work_from_another_run_is_not_superseded(repo, trees):
    await land(trees, "echo 1 > first")
    task = Task("fix", builds_on=[git(repo, "rev-parse", BRANCH)])
    for name in ("second", "third"):
        await land(Worktrees(str(repo), "r2"), f"echo 1 > {name}", task)
    assert files_at(repo, "orchestrator-r2") == FILES | {"first": "1", "third": "1"}


async def test_changing_a_task_back_restores_the_work_of_its_reused_result(repo, trees):
    await land(trees, "echo 1 > first")
    first = git(repo, "rev-parse", BRANCH)
    await land(Worktrees(str(repo), "r1"), "echo 1 > second", CHANGED)
    await Worktrees(str(repo), "r1").settle({first}, {"fix"})
    assert files_at(repo, BRANCH) == FILES | {"first": "1"}


async def test_an_item_that_is_redone_takes_only_its_own_followers_work_with_it(repo, trees):
    rows, reviews = Task("rows"), Task("reviews", needs=["rows"], follows="rows")
    for index, item in enumerate("xy"):
        await land(trees, f"echo 1 > {item}", rows.for_item(index, item))
        await land(trees, f"echo 2 >> {item}", reviews.for_item(index, item))
    await land(trees, "echo 1 > sum", Task("sum", needs=["reviews"]))
    await land(Worktrees(str(repo), "r1"), "test ! -e y; echo 3 > y", rows.for_item(1, "y"))
    assert files_at(repo, BRANCH) == FILES | {"x": "1\n2", "y": "3"}
