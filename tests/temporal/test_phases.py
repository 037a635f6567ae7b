"""A GSD milestone on workers that share only a git remote with the client."""

import json

from tests.support.milestones import MILESTONE, TILL_PLAN
from tests.support.repositories import files_at, git, repository, run_branches, write
from tests.support.scripted_agent import ScriptedAgent, report

TILL = ".planning/phases/02-till"
SCRIPT = f"""case $ORCHESTRATOR_TASK in
plan-02) mkdir -p {TILL}; cp "$meeting/plan" {TILL}/02-01-PLAN.md;;
01-01) echo right > basket;;
02-01) grep -q 'x. ..Phase 1' .planning/ROADMAP.md && echo right > till;;
esac
echo 'VERDICT: PASS'"""


def test_each_phases_record_reaches_the_workers_and_the_client(cluster, tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", SCRIPT)
    write(agent.folder, {"plan": TILL_PLAN})
    config = {"workflow": {"auto_advance": True, "plan_check": False, "verifier": False}}
    repo = repository(tmp_path / "repo", agent.settings | MILESTONE | {".planning/config.json": json.dumps(config)})
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    where = ("--temporal", cluster.address, "--remote", tmp_path / "remote.git")

    report("phase", "1", "--through", "2", "--backend", "mine", *where, cwd=repo)

    [branch] = run_branches(repo)
    assert [call[0] for call in agent.calls()] == ["01-01", "plan-02", "02-01"]
    assert "status: passed" in files_at(repo, branch)[f"{TILL}/02-VERIFICATION.md"]
    assert git(repo, "rev-parse", branch) == git(tmp_path / "remote.git", "rev-parse", branch)
