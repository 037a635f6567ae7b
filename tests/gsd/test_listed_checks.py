"""A check that is not run as its plan wrote it is listed, and reported, as it is run."""

import pytest
from msgspec.structs import replace

from orchestrator import Task
from orchestrator.core.digests import Digests
from orchestrator.core.workflows import Workflow
from orchestrator.gsd.gates import shell_check
from orchestrator.testing import Harness
from tests.support.plans import phase, plan
from tests.support.programs import orchestrate
from tests.support.repositories import commit, repository
from tests.support.scripted_agent import ScriptedAgent


def test_a_dry_run_lists_what_will_run(tmp_path):
    repo = repository(tmp_path / "repo", ScriptedAgent(tmp_path / "agent", "true").settings)
    written = plan("grep -rn oldName src", f"test -f {repo}/a.py").replace(
        "</verify>", "</verify><done>No `oldName` remains</done>"
    )
    commit(repo, phase({"03-01": written}))
    listed = orchestrate("phase", "3", "--backend", "mine", "--dry-run", cwd=repo).stdout
    assert (listed.count("$ ! grep -rn oldName src\n"), "$ grep" in listed) == (2, False)
    assert '$ test -f "$ORCHESTRATOR_WORKTREE"/a.py' in listed


@pytest.mark.parametrize(
    ("keys", "runs"),
    [({"meant": "! grep a a.txt"}, "`! grep a a.txt`"), ({"fails_when": "any output"}, 'test -z "$printed"')],
)
async def test_the_next_attempt_is_told_what_ran(tmp_path, keys, runs):
    (tmp_path / "a.txt").write_text("a")
    harness = Harness()
    await harness.run([Task("t", ladder=["a", "b"], checks=[shell_check("grep a a.txt", None, 60, **keys)])])
    assert runs in harness.calls[1].feedback


def test_how_a_check_is_listed_redoes_no_work():
    check, digests = shell_check("grep a b", None, 60, meant="! grep a b"), Digests(Workflow([]))
    assert digests.of(Task("t", checks=[check])) == digests.of(Task("t", checks=[replace(check, runs_as=None)]))
